// tickloop-lab: the lab with only its own subjects.
#include <tickloop/lab.hpp>

int main(int argc, char** argv) { return tickloop::lab::main(argc, argv); }
