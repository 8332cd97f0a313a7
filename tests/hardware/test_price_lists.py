"""Price lists as people save them."""

import pytest

from onnx_eta.errors import InputError
from onnx_eta.hardware.price_lists import read_prices

MACHINES = ["c7a.large", "c7a.xlarge", "c7g.large"]
LISTS = {
    "typed": "type,price\nc7a.large,0.1026\nc7a.xlarge,0.2053",
    "without a header": "c7a.large 2 0.1026\nc7a.xlarge 4 0.2053",
    "a comparison site": (
        "Name,API Name,Instance Memory,vCPUs,Linux Reserved cost,On Demand,Linux Spot Minimum cost,"
        "Windows On Demand cost,On Demand cost per vCPU\n"
        "A1 Large,a1.large,4 GiB,2 vCPUs,$0.0321 hourly,$0.0510 hourly,$0.02 hourly,unavailable,$0.03\n"
        "C7A Large,c7a.large,4 GiB,2 vCPUs,$0.0679 hourly,$0.1026 hourly,$0.04 hourly,$0.19 hourly,$0.05\n"
        "C7A Extra Large,c7a.xlarge,8 GiB,4 vCPUs,$0.13,$0.2053 hourly,$0.08 hourly,unavailable,$0.05\n"
        "C7G Large,c7g.large,4 GiB,2 vCPUs,$0.0477 hourly,unavailable,$0.03 hourly,unavailable,unavailable"
    ),
    "the console": (
        "Instance type,vCPUs,Supported usage classes,On-Demand Linux pricing,On-Demand RHEL pricing\n"
        'c7a.large,2,"on-demand, spot",0.1026 USD per Hour,0.13 USD per Hour\n'
        "c7a.xlarge,4,on-demand,0.2053 USD per Hour,0.26 USD per Hour\nc7g.large,2,on-demand,-,-"
    ),
    "a spreadsheet": (
        "EC2 prices, Frankfurt;;\n;;\nInstance;vCPU;Price per hour\nCompute optimised;;\n"
        "C7A.LARGE;2;0,1026\u00a0€\n;;\nc7a.xlarge;4;0,2053\u00a0€\nc7g.large;2;0\nTotal;8;0,3079"
    ),
    "pasted": "Instance name\tOn-Demand hourly rate\tvCPU\nc7a.large\t$0.1026\t2\nc7a.xlarge\t$0.2053\t4",
    "Markdown": "| type | $/h | $/month |\n|--|--|--|\n| c7a.large | .1026 | 75 |\n|c7a.xlarge|.2053|150|",
    "a note of two lines": 'type,price,note\nc7a.large,0.1026,"two\nlines"\nc7a.xlarge,0.2053,',
    "by the month": "type,cost\nc7a.large,$74.898 monthly\nc7a.xlarge,$149.869 monthly",
    "by the year": 'type,AnnualCost\nc7a.large,898.776\nc7a.xlarge,"1,798.428"',
    "an offer file": (
        "FormatVersion,v1.0\nDisclaimer,This pricing list is for information\n"
        "SKU,TermType,PriceDescription,Unit,PricePerUnit,Instance Type,Tenancy,Operating System\n"
        "A,OnDemand,$0.19 per On Demand Windows Hour,Hrs,0.19,c7a.large,Shared,Windows\n"
        "B,OnDemand,$0.1026 per On Demand Linux Hour,Hrs,0.1026,c7a.large,Shared,Linux\n"
        "B,Reserved,Upfront Fee,Quantity,555,c7a.large,Shared,Linux\n"
        "C,OnDemand,,Hrs,0.22,c7a.xlarge,Dedicated,Linux\n"
        "D,OnDemand,,Hrs,0.2053,c7a.xlarge,Shared,Linux\n"
        "E,OnDemand,,Hrs,0.2053,c7a.xlarge,Shared,Linux\n"
        "F,Reserved,,Hrs,0.04,c7g.large,Shared,Linux"
    ),
}


def read(tmp_path, text, machines=MACHINES, encoding="utf-8"):
    (tmp_path / "prices.csv").write_text(text, encoding)
    return read_prices(tmp_path / "prices.csv", machines)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("kind", LISTS)
def test_each_list_gives_the_hourly_price_of_linux_on_demand(tmp_path, kind, encoding):
    found = read(tmp_path, LISTS[kind], encoding=encoding)
    assert found == pytest.approx({"c7a.large": 0.1026, "c7a.xlarge": 0.2053})


def test_azures_names_and_meters_are_understood(tmp_path):
    text = (
        "meterName,armSkuName,retailPrice,unitPrice,productName,unitOfMeasure,type\n"
        "D2s v5 Spot,Standard_D2s_v5,0.02,0.02,Virtual Machines Dsv5 Series,1 Hour,Consumption\n"
        "D2s v5,Standard_D2s_v5,0.188,0.188,Virtual Machines Dsv5 Series Windows,1 Hour,Consumption\n"
        "D2s v5,Standard_D2s_v5,0.096,0.096,Virtual Machines Dsv5 Series,1 Hour,Consumption\n"
        "D2s v5,Standard_D2s_v5,519,519,Virtual Machines Dsv5 Series,1 Hour,Reservation"
    )
    assert read(tmp_path, text, ["Standard_D2s_v5"]) == {"Standard_D2s_v5": 0.096}
    page = "Instance\tPay as you go\t1 year savings plan\nD2s v5\t$70.08/month\t$48.07/month"
    assert read(tmp_path, page, ["Standard_D2s_v5"]) == pytest.approx({"Standard_D2s_v5": 0.096})


def test_a_list_of_spot_prices_alone_is_used(tmp_path):
    assert read(tmp_path, "type,spot price\nc7a.large,0.04") == {"c7a.large": 0.04}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "type,region,price\nc7a.large,us-east-1,0.10\nc7a.large,eu-west-1,0.11",
            "line 2 and another in line 3, where region is 'us-east-1' and 'eu-west-1'",
        ),
        ("type,price Ohio,price Paris\nc7a.large,0.10,0.11", "'price Ohio' and 'price Paris' may each be"),
        ("c7a.large,0.04,0.10", "columns 2 and 3 may each be"),
        ('type,price,note\nc7a.large,0.1,\nc7g.large,0.1,"open\nc7a.xlarge,0.2,', "row 3 has a quote"),
        ("type,vCPUs\nc7a.large,2", "no column of prices"),
        ("type,price\nc7a.large,0,10", "line 2 has more cells"),
        ("type,price\nc7a.large,0.1\nc7a.xlarge,-0.2", "in line 3, the price is '-0.2'"),
        ("type,price\nc7a.large,$0.1\nc7a.xlarge,€0.2", "one currency"),
        ('type,price\nc7a.large,"1,026"', "decimals or thousands"),
        ("type,price\nn2-standard-2,0.1", "no row for any of the machines"),
        ("type,price\nc7a.large,unavailable\nm5.large,0.1", "no price for any of the machines"),
        ('{"c7a.large": 0.1}', "not a table"),
    ],
)
def test_a_doubtful_list_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)
