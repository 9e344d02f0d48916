"""What every service needs to be a gRPC server."""
