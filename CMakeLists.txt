cmake_minimum_required(VERSION 3.16)
project(pclenav)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(rcl_interfaces REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB interfaces RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS msg/*.msg srv/*.srv action/*.action)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces} DEPENDENCIES geometry_msgs rcl_interfaces std_msgs)

# rosidl has taken the Python name `pclenav` for the messages.
ament_python_install_package(pclenav_ros)
install(DIRECTORY config launch models DESTINATION share/${PROJECT_NAME})

# One script serves as every executable: it runs the node whose name it bears.
foreach(node
    bag_player frame_source igtl_tracker logbook navigation pivot_controller recorder smarpod_driver tilt_estimator
    mosaicker viewers sim_microscope sim_smarpod sim_surgeon)
  install(PROGRAMS scripts/node DESTINATION lib/${PROJECT_NAME} RENAME ${node})
endforeach()
install(PROGRAMS scripts/pclenav DESTINATION bin)

find_package(launch_testing_ament_cmake QUIET)  # the ROS 2 wheels lack it
if(BUILD_TESTING AND launch_testing_ament_cmake_FOUND)
  # The test needs the nodes' libraries, so it runs with their interpreter: the first python3 on PATH.
  add_launch_test(test/launch/launch_files.py TARGET launch_files TIMEOUT 900 PYTHON_EXECUTABLE python3)
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
