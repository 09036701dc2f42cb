find_program(STRIDEGUARD_CLANG NAMES clang++-22 clang++ DOC "The clang that compiles CUDA C++ to IR")
