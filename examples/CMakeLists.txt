# A project of its own, built against an installed halfbyte:
#   cmake -S examples -B /tmp/example -DCMAKE_PREFIX_PATH=PREFIX && cmake --build /tmp/example
cmake_minimum_required(VERSION 3.25)
project(halfbyte_example LANGUAGES CXX)

find_package(halfbyte 0.1 REQUIRED)

add_executable(ask ask.cpp)
target_link_libraries(ask PRIVATE halfbyte::halfbyte)
