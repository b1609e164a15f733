// Writes the tests' tiny model into a folder, for the clients that are not C++.
#include "tests/support/tiny_model.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  longhaul::testing::WriteTinyModel({.trained_tokens = 8192}, argv[1]);
}
