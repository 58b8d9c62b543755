"""What fills the model's context window: the transcript, context blocks, and summaries."""
