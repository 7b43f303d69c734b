gpufuse_add_layer(TuningCache
  SOURCES Database.cpp Entry.cpp Json.cpp TuningCache.cpp
  LAYERS Support
  LINK SQLite::SQLite3)
