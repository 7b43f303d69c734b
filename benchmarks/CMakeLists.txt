add_subdirectory(tuning)
