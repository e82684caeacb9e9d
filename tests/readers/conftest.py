import pytest


@pytest.fixture
def write(tmp_path):
    def write(text, name="a.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return write


@pytest.fixture(scope="session")
def bvh():
    return """HIERARCHY
ROOT Hips
{
  OFFSET 0 0 0
  CHANNELS 2 Xposition Zrotation
  JOINT Left Knee {
    OFFSET 0 1 0
    CHANNELS 1 Xrotation
    End Site
    {
      OFFSET 0 1 0
    }
  }
}
MOTION
Frames: 3
Frame Time: .5
200 175 1
-200 -175 2
0 -170 3
"""
