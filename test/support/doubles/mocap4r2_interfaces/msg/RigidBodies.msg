std_msgs/Header header
RigidBody[] rigid_bodies
