"""Extensions in C++ and CUDA, whose launches are caught on their way to CUDA."""
