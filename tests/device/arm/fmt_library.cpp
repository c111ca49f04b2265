// Stands in for libfmt, which is installed only for the host. Using fmt as a header-only library
// would compile all this again in every source.

#include <fmt/format-inl.h>

template char fmt::detail::decimal_point_impl<char>(locale_ref);
template auto fmt::detail::thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
