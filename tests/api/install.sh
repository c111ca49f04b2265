#!/usr/bin/env bash
# Usage: tests/api/install.sh BUILD_FOLDER VERSION
# Installs, moves the copy, and uses its program and its library from outside the checkout.
set -euo pipefail

source=$PWD build=$1 version=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

cmake --install "$build" --prefix "$work/first" >/dev/null
prefix="$work/moved here"
mv "$work/first" "$prefix"
cd "$work"

program=$prefix/bin/halfbyte
model=$prefix/share/halfbyte/tiny-glm
question='Mia has 23 apples. She buys 14 more. How many apples does she have now?'
generate=("$program" generate --model-path "$model" --device cpu --threads 1 --chat --temperature 0
    --prompt "$question")

echo "== Nothing points back"
if grep -rF --include='*.cmake' -e "$source" -e "$build" -e "$work/first" "$prefix"; then
    fail "the CMake package holds a path of this build"
fi
if readelf --dynamic "$program" | grep -F -e "$source" -e "$build"; then
    fail "the program looks for libraries in this build"
fi

echo "== The program"
[[ $("$program" --version) == "halfbyte $version" ]] || fail "wrong --version"
answer=$("${generate[@]}")
[[ $answer == *'#### 37' ]] || fail "the program answered: $answer"

if [[ -e $build/libhalfbyte-mpi.so ]]; then
    echo "== Its MPI module"
    shared=$(mpirun -n 2 --allow-run-as-root --oversubscribe --bind-to none --mca btl self,vader \
        --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1 "${generate[@]}" --tp 2)
    [[ $shared == *'#### 37' ]] || fail "two processes answered: $shared"
fi

echo "== The example"
cp -r "$prefix/share/doc/halfbyte/examples" example
CXXFLAGS='' CMAKE_BUILD_TYPE='' cmake -S example -B example/build -G Ninja -DCMAKE_PREFIX_PATH="$prefix" \
    -DCMAKE_EXPORT_COMPILE_COMMANDS=ON >/dev/null
if grep -E '"command".* -(W|f|D|O)' example/build/compile_commands.json; then
    fail "the library's flags reach its user"
fi
cmake --build example/build
[[ $(example/build/ask "$model" "$question") == "${answer#*</think>}" ]] ||
    fail "the example and the program differ"

echo "== A release that is not this one"
sed -i 's/find_package(halfbyte [0-9.]*/find_package(halfbyte 99/' example/CMakeLists.txt
if cmake example/build >/dev/null 2>&1; then
    fail "version 99 was found"
fi
