"""The survey by call, which holds each strided call of a library to the same call when dense."""
