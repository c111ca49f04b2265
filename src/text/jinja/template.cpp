#include "text/jinja/template.h"

#include "text/jinja/stages.h"

namespace halfbyte::jinja {

Template::Template(std::string source, const std::string& name)
    : source_(std::move(source)), name_(name.substr(name.rfind('/') + 1)) {
    int line = 1;
    try {
        const auto root = std::make_shared<Block>(parse(source_, line));
        analyze(*root, line);
        root_ = root;
    } catch (const Error& error) {
        fail("{}: line {}: {}", name, line, error.what());
    }
}

std::string Template::render(const Dict& variables) const {
    int line = 1;
    try {
        return interpret(*root_, variables, line);
    } catch (const CutShort&) {
        throw;
    } catch (const Error& error) {
        fail("{}: line {}: {}", name_, line, error.what());
    }
}

}  // namespace halfbyte::jinja
