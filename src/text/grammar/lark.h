#pragma once

#include <string_view>

#include "text/grammar/language.h"

namespace halfbyte::grammar {

/// The texts of the rule `start` of a Lark grammar in which no rule refers to itself. An Error's
/// message is a clause, such as "'%declare' in line 3 is not supported".
Language lark_language(std::string_view grammar, CompileMeter& meter);

}  // namespace halfbyte::grammar
