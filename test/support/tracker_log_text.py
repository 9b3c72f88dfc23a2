"""Tracker logs of (N, 4, 4) poses in millimeters, as each program writes them."""

import numpy as np
from scipy.spatial.transform import Rotation


def format_matrices(poses):
    return "Pivot of 4 January\n\n" + "".join(
        ";".join(f"{value:.6f}".replace(".", ",") for value in row) + "\r\n" for pose in poses for row in pose
    )


def format_plus_sequence(poses):
    lines = [
        f"Seq_Frame{index:04}_{key}"
        for index, pose in enumerate([*poses, np.eye(4) + 0.001 * np.eye(4, k=3)])
        for key in (
            f"StylusToTrackerTransform = {' '.join(map(str, pose.ravel()))}",
            f"StylusToTrackerTransformStatus = {'OK' if index < len(poses) else 'MISSING'}",
            f"Timestamp = {index / 20}",
        )
    ]
    return "\n".join(["ObjectType = Image", *lines, "ElementDataFile = LOCAL", "\0\1"])


def format_ndi_export(poses):
    rows = [
        "Tools,Port 0x01: Pointer  s/n:1,Frame,Time [sec],Face,State,Q0,Qx,Qy,Qz,Tx,Ty,Tz,Error,Markers,State,Tx,Ty,Tz"
    ]
    for index, pose in enumerate(poses):
        numbers = ",".join(map(str, [*np.roll(Rotation.from_matrix(pose[:3, :3]).as_quat(), 1), *pose[:3, 3]]))
        rows.append(f"1,Port 0x01: Pointer  s/n:1,{3 * index},{index / 20},1,OK,{numbers},0.2,1,Off Angle,1,2,3")
    return "\n".join([*rows, f"1,Port 0x01: Pointer  s/n:1,999,99,1,Too Few Markers,{'-3.697314E28,' * 7}0,0"])


def format_motive_export(poses):
    header = [
        "Format Version,1.23,Take Name,t,Rotation Type,Quaternion,Length Units,Meters,Coordinate Space,Global",
        "",
    ]
    header += [
        ",Type" + ",Rigid Body" * 8 + ",Rigid Body Marker",
        ",Name" + ",Pointer" * 8 + ",Pointer:Marker1",
        ",ID" + ",1" * 9,
    ]
    header += [
        ",," + "Rotation," * 4 + "Position," * 3 + "Mean Marker Error,Position",
        "Frame,Time (Seconds),X,Y,Z,W,X,Y,Z,,X",
    ]
    numbers = (
        [index, index / 20, *Rotation.from_matrix(pose[:3, :3]).as_quat(), *pose[:3, 3] / 1000, 0, 9]
        for index, pose in enumerate(poses)
    )
    return "\n".join([*header, *(",".join(map(str, row)) for row in numbers), "999,99" + "," * 9])
