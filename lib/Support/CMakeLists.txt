gpufuse_add_layer(Support
  SOURCES ElementType.cpp Size.cpp
  LINK absl::status absl::statusor absl::strings absl::str_format
       nlohmann_json::nlohmann_json)
