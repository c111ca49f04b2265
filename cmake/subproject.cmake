# Under add_subdirectory or FetchContent. The cache is then the other project's, so these are plain
# variables, which only our folders see.

# It builds what it links, and no more.
set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL ON)

if(NOT DEFINED CMAKE_UNITY_BUILD)
    set(CMAKE_UNITY_BUILD ON)
endif()

# An unoptimised model is too slow to be what anyone wants by default.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    string(PREPEND CMAKE_CXX_FLAGS "-O2 -DNDEBUG ")
endif()
