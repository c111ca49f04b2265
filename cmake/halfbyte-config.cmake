# What find_package(halfbyte) reads. It gives halfbyte::halfbyte.
if(TARGET halfbyte::halfbyte)
    return()
endif()

include(CMakeFindDependencyMacro)
find_dependency(Threads)

# The library is static, so its user links what it calls. They are found as plain files, since
# their own CMake packages would pass on their headers and definitions too.
set(_halfbyte_links Threads::Threads ${CMAKE_DL_LIBS})
foreach(_halfbyte_name boost_context curl hwloc pcre2-8 spdlog fmt utf8proc zstd)
    find_library(HALFBYTE_LIBRARY_${_halfbyte_name} ${_halfbyte_name})
    mark_as_advanced(HALFBYTE_LIBRARY_${_halfbyte_name})
    if(NOT HALFBYTE_LIBRARY_${_halfbyte_name})
        set(halfbyte_FOUND FALSE)
        set(halfbyte_NOT_FOUND_MESSAGE
            "It links lib${_halfbyte_name}, whose development package is not installed.")
        return()
    endif()
    list(APPEND _halfbyte_links ${HALFBYTE_LIBRARY_${_halfbyte_name}})
endforeach()

include(${CMAKE_CURRENT_LIST_DIR}/halfbyte-targets.cmake)
set_property(TARGET halfbyte::halfbyte PROPERTY INTERFACE_LINK_LIBRARIES ${_halfbyte_links})
