<?xml version="1.0"?>
<!-- A schematic SmarPod with its probe, for display only: the shapes are not the vendor's dimensions. The driver
     publishes this file and the poses of its links, so no robot_state_publisher is needed. -->
<robot name="smarpod">
  <link name="smarpod_base">
    <visual>
      <origin xyz="0 0 -0.0375"/>
      <geometry><cylinder radius="0.055" length="0.015"/></geometry>
      <material name="base"><color rgba="0.35 0.37 0.4 1"/></material>
    </visual>
  </link>
  <link name="smarpod_platform">
    <visual>
      <origin xyz="0 0 -0.003"/>
      <geometry><cylinder radius="0.035" length="0.006"/></geometry>
      <material name="platform"><color rgba="0.75 0.77 0.8 1"/></material>
    </visual>
  </link>
  <link name="probe_tip">
    <visual>
      <origin xyz="0 0 -0.0185"/>
      <geometry><cylinder radius="0.0013" length="0.037"/></geometry>
      <material name="probe"><color rgba="0.2 0.8 0.5 1"/></material>
    </visual>
  </link>
  <link name="pcle_optical"/>

  <joint name="stage" type="floating">
    <parent link="smarpod_base"/>
    <child link="smarpod_platform"/>
  </joint>
  <!-- These two are constant for a rig, but come from its parameters and its commissioning record. -->
  <joint name="probe_mount" type="floating">
    <parent link="smarpod_platform"/>
    <child link="probe_tip"/>
  </joint>
  <joint name="image_orientation" type="floating">
    <parent link="probe_tip"/>
    <child link="pcle_optical"/>
  </joint>
</robot>
