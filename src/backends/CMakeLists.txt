add_subdirectory(host)
add_subdirectory(reference)
add_subdirectory(cpu)
