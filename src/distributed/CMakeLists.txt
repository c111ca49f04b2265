find_package(PkgConfig REQUIRED)
pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET hwloc)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(hb_distributed STATIC ${sources})
target_link_libraries(hb_distributed PUBLIC hb_device PRIVATE PkgConfig::HWLOC ${CMAKE_DL_LIBS})

# Loaded only under a launcher, so that the program starts where MPI is not installed.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_FOUND)
    add_library(halfbyte-mpi MODULE mpi/mpi_transport.cpp)
    target_include_directories(halfbyte-mpi PRIVATE ${PROJECT_SOURCE_DIR}/src)
    target_link_libraries(halfbyte-mpi PRIVATE MPI::MPI_CXX)
    set_target_properties(halfbyte-mpi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
    add_dependencies(hb_distributed halfbyte-mpi)
else()
    message(NOTICE "Without MPI, ranks run in one process only. `make build MPI=1` adds it.")
endif()
