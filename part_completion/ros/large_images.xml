<?xml version="1.0" encoding="UTF-8"?>
<!-- A Fast DDS profile for a process that sends images. The default segment, of 512 kB, is smaller than one frame:
     a listener that is slow for a moment then loses it, and whatever was sent just before it, for seconds. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_images</transport_id>
      <type>SHM</type>
      <segment_size>12582912</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_images" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_images</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
