# Included after project() when ./run builds messages for the ROS 2 wheels, which contain no C++ client library.
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)

# rclpy uses only the C type supports.
list(FILTER AMENT_EXTENSIONS_rosidl_generate_idl_interfaces EXCLUDE REGEX "_cpp:")

# Parse the large Fast CDR and Python headers once for each library, not once for each message.
function(enable_unity_builds)
  foreach(suffix generator_py typesupport_c typesupport_fastrtps_c)
    set_target_properties(${PROJECT_NAME}__rosidl_${suffix} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endforeach()
endfunction()
cmake_language(DEFER CALL enable_unity_builds)
