"""Video files, numbered pictures and arrays of frames to `Data`.

Each source's reader puts its frames in one `FrameStore`, and gives a `Clip`: a table with a row for
each frame. The tables then take the same steps as any others, with a frame's place in the store as
their only channel.
"""
