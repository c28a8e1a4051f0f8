"""Steps MuJoCo Warp's humanoid in two worlds, and compares the first steps with MuJoCo's.  usage: mujoco_steps.py STEPS

Needs mujoco-warp==4.2.0, and a device that computes.
"""

import sys
from pathlib import Path

import mujoco
import mujoco_warp as mjw
import numpy as np

COMPARED_STEPS = 3

scene = mujoco.MjModel.from_xml_path(str(Path(mjw.__file__).parent / "test_data/humanoid/humanoid.xml"))
reference = mujoco.MjData(scene)
mujoco.mj_resetDataKeyframe(scene, reference, 0)
mujoco.mj_step(scene, reference, nstep=20)  # until the feet are in contact
model, data = mjw.put_model(scene), mjw.put_data(scene, reference, nworld=2)
model.opt.graph_conditional = False
for step in range(int(sys.argv[1])):
    mjw.step(model, data)
    if step < COMPARED_STEPS:
        mujoco.mj_step(scene, reference)
        np.testing.assert_allclose(data.qpos.numpy()[0], reference.qpos, atol=1e-5)
