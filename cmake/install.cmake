include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Sets `result` to `target` and every library of ours that it links, or takes objects from,
# however indirectly.
function(halfbyte_parts_of target result)
    set(parts "")
    set(waiting ${target})
    while(waiting)
        list(POP_FRONT waiting part)
        if(TARGET "${part}" AND part MATCHES "^hb_" AND NOT part IN_LIST parts)
            list(APPEND parts ${part})
            get_target_property(links ${part} LINK_LIBRARIES)
            get_target_property(sources ${part} SOURCES)
            list(TRANSFORM sources REPLACE "^\\$<TARGET_OBJECTS:(.+)>$" "\\1")
            list(APPEND waiting ${links} ${sources})
        endif()
    endwhile()
    set(${result} ${parts} PARENT_SCOPE)
endfunction()

# libhalfbyte.a gathers the objects that the program is made of, so nothing is compiled twice.
halfbyte_parts_of(hb_api parts)
list(TRANSFORM parts REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
add_library(halfbyte-library STATIC ${objects})
add_dependencies(halfbyte-library ${parts})
set_target_properties(halfbyte-library PROPERTIES OUTPUT_NAME halfbyte EXPORT_NAME halfbyte
                                                  LINKER_LANGUAGE CXX)
target_compile_features(halfbyte-library INTERFACE cxx_std_17)

install(TARGETS halfbyte COMPONENT program)
if(TARGET halfbyte-mpi)
    # Where distributed/launcher.cpp looks for it, whatever this system calls its libraries' folder.
    cmake_path(APPEND CMAKE_INSTALL_BINDIR ../lib/halfbyte OUTPUT_VARIABLE modules)
    cmake_path(NORMAL_PATH modules)
    install(TARGETS halfbyte-mpi DESTINATION ${modules} COMPONENT program)
endif()
install(DIRECTORY models/tiny-glm DESTINATION ${CMAKE_INSTALL_DATADIR}/halfbyte COMPONENT program)
install(FILES README.md LICENSE TYPE DOC COMPONENT program)
install(DIRECTORY docs deploy examples TYPE DOC COMPONENT program)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/halfbyte)
install(TARGETS halfbyte-library EXPORT halfbyte-targets COMPONENT library
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/halfbyte TYPE INCLUDE COMPONENT library)
install(EXPORT halfbyte-targets NAMESPACE halfbyte:: DESTINATION ${package} COMPONENT library)

# The header only grows, so a later release suits whoever asks for an earlier one.
write_basic_package_version_file(halfbyte-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/halfbyte-config.cmake ${PROJECT_BINARY_DIR}/halfbyte-config-version.cmake
        DESTINATION ${package} COMPONENT library)
