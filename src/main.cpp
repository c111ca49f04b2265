#include "cli/commands.h"

int main(int argc, char** argv) {
    return halfbyte::run_command_line(halfbyte::halfbyte_command(), argc, argv);
}
