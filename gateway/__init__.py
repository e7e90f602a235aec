"""rhogate: Modbus meters in, density-compensated mass flow out on OPC UA."""

__version__ = "0.2.0"
