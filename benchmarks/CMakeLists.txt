add_subdirectory(tuning)

add_subdirectory(call)
