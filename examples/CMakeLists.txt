tickloop_program(example-tour tour/main.cpp)
target_compile_definitions(example-tour PRIVATE PROJECT_FOLDER="${PROJECT_SOURCE_DIR}")
tickloop_program(example-puzzles puzzles/main.cpp)
tickloop_program(example-kv kv/main.cpp kv/kv.cpp)
