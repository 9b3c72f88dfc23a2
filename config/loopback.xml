<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS: use shared memory, and UDP sockets bound to 127.0.0.1. With ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST alone
     they are bound to every interface, and another computer that lists this one in ROS_STATIC_PEERS is accepted. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>shared_memory</transport_id>
      <type>SHM</type>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>loopback</transport_id>
      <type>UDPv4</type>
      <maxInitialPeersRange>64</maxInitialPeersRange>
      <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="pclenav_loopback" is_default_profile="true">
    <rtps>
      <builtin>
        <!-- A killed node counts as a second publisher until its lease ends, which by default takes 20 s. -->
        <discovery_config>
          <leaseDuration><sec>6</sec><nanosec>0</nanosec></leaseDuration>
          <leaseAnnouncement><sec>2</sec><nanosec>0</nanosec></leaseAnnouncement>
        </discovery_config>
        <metatrafficUnicastLocatorList><locator><udpv4/></locator></metatrafficUnicastLocatorList>
        <initialPeersList><locator><udpv4><address>127.0.0.1</address></udpv4></locator></initialPeersList>
      </builtin>
      <userTransports>
        <transport_id>shared_memory</transport_id>
        <transport_id>loopback</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
