"""The only way to call an operation. `gate.stages` lists what every call goes through."""
