"""Where models come from: an exporter's folder, or a repository on the Hugging Face Hub."""
