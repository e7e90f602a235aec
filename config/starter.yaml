# A rhogate site: one flowmeter and one temperature transmitter make one mass flow.
#
#   rhogate check plant.yaml      finds mistakes, and shows what would be polled
#   rhogate probe --help          finds a register's type and byte order
#   rhogate simulate plant.yaml   stands in for the devices, to rehearse at a desk
#   rhogate run plant.yaml        runs the gateway

buses:
  skid:
    tcp: 192.0.2.10:502           # an example: put your device's address here
    # For RS-485, use one of these instead of tcp:
    # rtu_over_tcp: 192.0.2.11:4001
    # serial: /dev/ttyUSB0
    # line: 19200 8E1
    # framing: ascii              # if the device does not speak RTU
    poll_every: 1 s
    devices:
      FT-101:
        unit_id: 1
        points:
          flow:
            register: 30001       # 3xxxx is an input register, 4xxxx a holding register
            type: float32
            byte_order: CDAB      # ABCD, CDAB, BADC or DCBA
            unit: m3/h            # as set in the meter; actual volume, not standard volume
          # total:                # the meter's own counter; `rhogate probe` finds forms like this
          #   register: 30003
          #   type: bcd8          # int16 to uint64, float32, float64, or bcd4, bcd8, bcd12
          #   byte_order: CDAB
          #   unit: m3
          #   plus: [{register: 30005, type: uint16, scale: 0.001}]  # a fraction that is kept apart
          #   rolls_over_at: 1000000 m3                              # where it shows zero again
        # status:                 # makes the points Bad when the meter reports a fault
        #   - {register: 30020, good: 1}
        #   - {register: 30021, bad: {bit 0: sensor failure}, points: [flow]}
      TT-101:
        unit_id: 2
        points:
          temp:
            register: 40001
            type: int16
            scale: 0.1            # a raw 215 is 21.5 degC
            # sign: top bit       # if 0x811F means -287
            # bits: 0 to 11       # if the other bits mean something else
            unit: degC
            valid: -60 to 80 degC # anything else is Bad

  # For an instrument that only the DCS can see; a meter then names DCS.temp:
  # dcs:
  #   opcua: opc.tcp://192.0.2.20:4840
  #   server_certificate: dcs.der   # `rhogate dcs pin` fetches it
  #   # user: rhogate               # if the DCS wants a login,
  #   # password_file: dcs.password # with the password alone in this file
  #   devices:
  #     DCS:
  #       heartbeat: ns=2;s=Clock   # when it stands still, the points go Bad
  #       points:                   # `rhogate probe` finds a node from its value
  #         temp: {node: ns=2;s=TI101.PV, unit: degC}

meters:
  FQ-101:                         # the tags are ns=2;s=FQ-101.MassFlow and so on
    description: Ammonia feed
    volume_flow: FT-101.flow
    temperature: TT-101.temp
    max_flow: 50 m3/h
    density_model: ammonia
    # pressure: 16 barg           # or a point; without it, the mass flow reads low after a pump
    # accuracy: {flow: 0.5 %, temperature: 0.3 K, pressure: 1 bar}   # gives MassFlowUncertainty
    #
    # For another kind of meter, use one of these instead of volume_flow:
    # volume_counter: FT-101.total     # it only counts; a point in pulses needs k_factor too
    # mass_flow: FT-101.mass           # a Coriolis meter; max_flow may then be 30 t/h
    # dp: FT-101.dp                    # an orifice plate, with this line from its data sheet:
    # design: {dp: 250 mbar, flow: 30 t/h, density: 610 kg/m3}
    #
    # An input may be fixed, or have backups:
    # temperature: 20 degC
    # temperature: [TT-101.temp, TT-102.temp]
    # density: FT-101.density          # or 1090 kg/m3; it needs no temperature or density_model

opcua:
  listen: 127.0.0.1:4840          # 0.0.0.0:4840 lets other computers connect
  # Only clients that you admit with `rhogate trust accept` can read.
  # security: none                # lets anybody read

# state_dir: /var/lib/rhogate     # totals, certificates and users; else "state" beside this file
# periods: {timezone: Asia/Shanghai, day_starts: 08:00, shifts: [08:00, 16:00, 00:00]}
# web: {listen: 127.0.0.1:8480}   # the status page

# For a DCS or PLC that has no OPC UA. `rhogate tags plant.yaml --modbus` lists the registers.
# modbus_server:
#   listen: 0.0.0.0:5020
#   allow: [192.0.2.30]           # only these addresses can read
#   meters: {FQ-101: 0}           # the wire address of each meter's 16 registers

# A second gateway that takes over when this one is lost. It needs etcd: see docs/pair.md.
# pair:
#   name: nh3
#   etcd: [192.0.2.1:2379, 192.0.2.2:2379, 192.0.2.3:2379]
#   tls: {authority: ca.pem, certificate: me.pem, private_key: me.key}
#   members: {a: opc.tcp://flow-a:4840, b: opc.tcp://flow-b:4840}
