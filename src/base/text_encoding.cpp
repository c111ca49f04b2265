#include "base/text_encoding.h"

#include <iconv.h>
#include <utf8proc.h>
#include <boost/algorithm/string/replace.hpp>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <set>

#include "base/error.h"
#include "base/log.h"

namespace halfbyte {
namespace {

struct Converted {
    std::string text;  // as far as the bytes were valid
    int error = 0;     // iconv's: EILSEQ, or EINVAL if only the last character is cut short
};

bool is_ascii(std::string_view text) {
    return std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
}

Converted convert(std::string_view bytes, const char* encoding) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (reinterpret_cast<std::intptr_t>(converter) == -1) {
        fail("this system cannot read {}; save the file as UTF-8", encoding);
    }
    char* input = const_cast<char*>(bytes.data());
    std::size_t input_left = bytes.size();
    std::size_t room = 3 * bytes.size();  // one byte of Windows-1252 may become three
    const auto text = std::make_unique_for_overwrite<char[]>(room);
    char* end = text.get();

    iconv(converter, &input, &input_left, &end, &room);
    const int error = input_left == 0 ? 0 : errno;
    iconv_close(converter);
    return {{text.get(), end}, error};
}

/// Without a byte-order mark, UTF-16 shows by the zero byte of an ASCII first character.
const char* unicode_form(std::string_view bytes) {
    if (bytes.starts_with("\xFF\xFE") || (bytes.size() > 1 && bytes[1] == '\0')) {
        return "UTF-16LE";
    }
    return bytes.starts_with("\xFE\xFF") || bytes.starts_with('\0') ? "UTF-16BE" : "UTF-8";
}

/// Western text has few bytes above ASCII in a row, unless it repeats one as a rule or a margin.
/// The code pages of Chinese, Cyrillic and the like spell whole words with them.
bool is_in_another_script(std::string_view bytes) {
    constexpr std::size_t kMostInARun = 5;
    std::set<char> run;
    for (const char byte : bytes) {
        if (static_cast<unsigned char>(byte) < 0x80) {
            run.clear();
        } else if (run.insert(byte); run.size() > kMostInARun) {
            return true;
        }
    }
    return false;
}

std::ptrdiff_t last_line(std::string_view text) {
    return std::ranges::count(text, '\n') + 1;
}

}  // namespace

// No detector guesses here. uchardet and ICU both go by the frequency of letters, and often take
// valid UTF-8 with a single accent for a code page.
std::string decode_text(std::string_view bytes, bool whole, const std::string& name) {
    const std::string encoding = unicode_form(bytes);
    Converted converted = convert(bytes, encoding.c_str());

    // A last "é" of Windows-1252 looks like the start of a character of UTF-8.
    const bool invalid = converted.error == EILSEQ || (converted.error == EINVAL && whole);
    const bool windows =
        invalid && encoding == "UTF-8" && is_ascii(converted.text) && !is_in_another_script(bytes);
    if (windows) {
        converted = convert(bytes, "WINDOWS-1252");
    }

    std::string& text = converted.text;
    if (const std::size_t zero = text.find('\0'); zero != std::string::npos) {
        fail("{}: is not text: line {} has a zero byte", name, last_line(text.substr(0, zero)));
    }
    if (converted.error == EILSEQ) {
        fail("{}: line {} is not valid {}; save the file as UTF-8", name, last_line(text),
             encoding);
    }
    if (windows) {
        log_warning("{}: is not UTF-8, so it is read as Windows-1252", name);
    }

    // Files that were joined have a byte-order mark at the start of each part.
    boost::replace_all(text, "\n\uFEFF", "\n");
    boost::replace_all(text, "}\uFEFF", "}");
    drop_byte_order_mark(text);
    return unify_line_ends(text);
}

void drop_byte_order_mark(std::string& text) {
    text.erase(0, text.starts_with("\uFEFF") ? 3 : 0);
}

std::string unify_line_ends(std::string_view text) {
    std::string lines = boost::replace_all_copy(std::string(text), "\r\n", "\n");
    std::ranges::replace(lines, '\r', '\n');
    return lines;
}

std::string compose_accents(std::string_view text) {
    if (is_ascii(text)) {
        return std::string(text);
    }
    utf8proc_uint8_t* composed = nullptr;
    const utf8proc_ssize_t size =
        utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                     &composed, static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
    const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owner(composed, std::free);
    if (size < 0) {
        fail("a text cannot be read: {}", utf8proc_errmsg(size));
    }
    return {reinterpret_cast<const char*>(composed), static_cast<std::size_t>(size)};
}

}  // namespace halfbyte
