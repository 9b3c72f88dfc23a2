commands:
  demo: [--case, --texture, --model, --seed, --out, --record, --console, --offline, --force, --json]
  console: [--scan, --series, --threshold, --epochs, --namespace, --image-topic, --port]
  doctor: [--namespace, --image-topic, --tracker, --params-file, --seconds, --json]
  inspect: [--json]
  skin: [--out, --series, --threshold, --mesh-axes, --mesh-unit, --force, --json]
  prepare: [--out, --landmarks, --targets, --series, --threshold, --points-axes, --points-unit, --mesh-axes, --mesh-unit,
    --preset, --epochs, --seed, --force, --json]
  phantom: [--out, --seed, --force, --json]
  register: [--max-bound-mm, --guide, --tfm, --force, --json]
  calibrate-tip: [--tool, --out, --force, --json]
  calibrate-base: [--robot, --tool, --marker, --out, --force, --json]
  commission: [--out, --namespace, --settle-s, --yes, --force, --json]
  report: [--out, --force, --json]
  export: [--out, --force, --json]
  replay: [--case, --model, --commissioning, --tracker, --params-file, --topic, --pointer, --reference, --record, --junit,
    --force, --json]
  bench: [--case, --skin, --repeats, --slip-mm, --faults, --folds, --scan, --seed, --json]
  tilt collect: [--max-deg, --gap-um, --resume, --image-topic, --namespace, --settle-s, --yes, --json]
  tilt estimate: [--model, --json]
  tilt train: [--out, --preset, --minutes, --epochs, --start-from, --from-scratch, --without, --resume, --description, --seed,
    --force, --json]
  tilt evaluate: [--model, --out, --force, --json]
  tilt simulate: [--sites, --frames, --seed]
  tilt bench loops: [--count, --breathing-um, --single-frames, --model, --seed, --json]
  tilt bench scans: [--count, --single-frames, --model, --seed, --json]
  tilt bench cameras: [--count, --model, --seed, --json]
  tilt bench speed: [--model, --pixels, --json]
  tilt bench peer: [--weights, --core-minutes, --json]
parameters:
  tilt_estimator: [reliability, model]
  pivot_controller: [approach_um_s, slide_mm_s, settle_s, deadband_deg, working_gap_um, gap_deadband_um, hold_gap, check,
    check_retreat_um, check_every_um, input_timeout_s, commissioning, image_right, image_mirrored]
  smarpod_driver: [tip_mm, probe_axis, silence_s, max_step_deg, max_step_um, max_turn_deg_s, max_tip_mm_s, max_turn_deg,
    max_excursion_um, max_depth_um, move_timeout_s, base_frame, speed_mm_s, backend, address, smarpod_model, library, ecm_unit]
  frame_source: [video, crop]
  navigation: [marker_error_mm, marker_error_deg, max_bound_mm, check_point, max_check_mm, hands_free, trust_zero_stamp,
    trust_identity, trust_frozen, source, pointer, reference, probe, use_reference, array_topic, array_type, tracker_unit,
    tip_calibration, pointer_tip_mm, pointer_tip_stddev_mm, patient_frame, image_frame, case]
  igtl_tracker: [host, port, pointer, reference, probe]
  viewers: [igtl_address, igtl_port]
  logbook: [trust_zero_stamp, trust_identity, trust_frozen, marker_error_mm, marker_error_deg, marker_frame, calibration,
    probe_tip_mm]
  recorder: [bag]
  bag_player: [bag, topics, params_files, loop, rate, start_s]
  sim_smarpod: [tip_mm, probe_axis, silence_s, max_step_deg, max_step_um, max_turn_deg_s, max_tip_mm_s, max_turn_deg, max_excursion_um,
    max_depth_um, move_timeout_s, base_frame, speed_mm_s]
  sim_microscope: [seed, any_optics, start_tilt_deg, breathing_um, dome_radius_mm, tip_mm, probe_axis, image_right, image_mirrored,
    texture, frame_rate_hz]
  sim_surgeon: [pointer_tip_mm, probe_tip_mm, seed, skin, operate, case]
topics: [pcle/image_raw, pcle/tilt, pcle/field, pcle/model, pivot_controller/tip_goal, pivot_controller/tip, smarpod/servo_cp,
  smarpod/measured_cp, smarpod/setpoint_cp, smarpod/operating_state, smarpod/state_command, pointer/measured_cp, reference/measured_cp,
  probe/measured_cp, pointer/point, pedal, navigation/registration, navigation/tip, navigation/tracking, /tf, navigation/skin,
  navigation/markers, navigation/tip_marker, logbook/biopsy, pclenav/settings, pclenav/journal, /diagnostics, sim/probe_truth,
  sim/patient_truth, sim/probe_place]
services: [pivot_controller/arm, smarpod/enable, smarpod/disable, smarpod/pause, smarpod/resume, smarpod/home, navigation/capture_landmark,
  navigation/start_trace, navigation/stop_trace, navigation/undo, navigation/clear_trace, navigation/reset, navigation/check,
  navigation/accept, navigation/resume, navigation/start_tip_calibration, navigation/finish_tip_calibration, navigation/load_case,
  logbook/biopsy, bag_player/seek]
error_codes: [file_missing, file_unreadable, bad_table, not_finite, too_large, newer_format, output_exists, output_unwritable,
  bad_parameter, model_mismatch, bad_dataset, checkpoint_mismatch, bad_frame, no_field, frame_blank, frame_saturated, no_focus,
  disarmed, stale_input, invalid_tilt, wrong_frame, bad_pose, tilt_limit, no_progress, move_failed, unreachable, frames_frozen,
  tissue_moved, no_defocus, pressed_in, not_commissioned, commissioning_failed, command_silent, stamp_order, second_commander,
  step_limit, speed_limit, excursion_limit, depth_limit, not_homed, device_busy, device_error, link_lost, no_skin, off_skin,
  wrong_units, ras_for_lps, unknown_landmark, duplicate_name, too_few_landmarks, collinear_landmarks, mirrored, bad_landmark,
  wrong_scale, ambiguous_fit, head_moved, trace_off_skin, patch_too_small, bound_too_large, tool_lost, tip_moving, not_calibrated,
  bad_calibration, wrong_step, check_failed, bad_message, several_series, bad_series, unconfirmed, bad_bag, node_failed,
  ros_missing, demo_failed]
state_dict_keys:
  tilt/field: [cells.1.running_mean, cells.1.running_var, cells.1.num_batches_tracked, embed.0.0.weight, embed.0.1.weight,
    embed.0.1.bias, embed.0.1.running_mean, embed.0.1.running_var, embed.0.1.num_batches_tracked, embed.1.0.weight, embed.1.1.weight,
    embed.1.1.bias, embed.1.1.running_mean, embed.1.1.running_var, embed.1.1.num_batches_tracked, embed.2.0.weight, embed.2.1.weight,
    embed.2.1.bias, embed.2.1.running_mean, embed.2.1.running_var, embed.2.1.num_batches_tracked, position.weight, position.bias,
    blur.weight, trunk.0.attend.0.weight, trunk.0.attend.0.bias, trunk.0.attend.1.log_temperature, trunk.0.attend.1.query.weight,
    trunk.0.attend.1.key_value.weight, trunk.0.attend.1.out.weight, trunk.0.attend.1.out.bias, trunk.0.mlp.0.weight, trunk.0.mlp.0.bias,
    trunk.0.mlp.1.weight, trunk.0.mlp.1.bias, trunk.0.mlp.3.weight, trunk.0.mlp.3.bias, trunk.1.attend.0.weight, trunk.1.attend.0.bias,
    trunk.1.attend.1.log_temperature, trunk.1.attend.1.query.weight, trunk.1.attend.1.key_value.weight, trunk.1.attend.1.out.weight,
    trunk.1.attend.1.out.bias, trunk.1.mlp.0.weight, trunk.1.mlp.0.bias, trunk.1.mlp.1.weight, trunk.1.mlp.1.bias, trunk.1.mlp.3.weight,
    trunk.1.mlp.3.bias, to_gap.weight, to_gap.bias, norm.weight, norm.bias, to_spread.0.weight, to_spread.0.bias, to_spread.2.weight,
    to_spread.2.bias]
  tilt/compact: [embed.cls, embed.position, embed.project.0.weight, embed.project.0.bias, embed.project.2.weight, embed.project.2.bias,
    trunk.0.attend.0.weight, trunk.0.attend.0.bias, trunk.0.attend.1.log_temperature, trunk.0.attend.1.query.weight, trunk.0.attend.1.key_value.weight,
    trunk.0.attend.1.out.weight, trunk.0.attend.1.out.bias, trunk.0.mlp.0.weight, trunk.0.mlp.0.bias, trunk.0.mlp.1.weight,
    trunk.0.mlp.1.bias, trunk.0.mlp.3.weight, trunk.0.mlp.3.bias, trunk.1.attend.0.weight, trunk.1.attend.0.bias, trunk.1.attend.1.log_temperature,
    trunk.1.attend.1.query.weight, trunk.1.attend.1.key_value.weight, trunk.1.attend.1.out.weight, trunk.1.attend.1.out.bias,
    trunk.1.mlp.0.weight, trunk.1.mlp.0.bias, trunk.1.mlp.1.weight, trunk.1.mlp.1.bias, trunk.1.mlp.3.weight, trunk.1.mlp.3.bias,
    trunk.2.attend.0.weight, trunk.2.attend.0.bias, trunk.2.attend.1.log_temperature, trunk.2.attend.1.query.weight, trunk.2.attend.1.key_value.weight,
    trunk.2.attend.1.out.weight, trunk.2.attend.1.out.bias, trunk.2.mlp.0.weight, trunk.2.mlp.0.bias, trunk.2.mlp.1.weight,
    trunk.2.mlp.1.bias, trunk.2.mlp.3.weight, trunk.2.mlp.3.bias, scales.0.attend.log_temperature, scales.0.attend.query.weight,
    scales.0.attend.key_value.weight, scales.0.attend.out.weight, scales.0.attend.out.bias, scales.0.from_patches.0.weight,
    scales.0.from_patches.0.bias, scales.0.from_patches.1.weight, scales.0.from_patches.1.bias, scales.0.from_cls.0.weight,
    scales.0.from_cls.0.bias, scales.0.from_cls.1.weight, scales.0.from_cls.1.bias, scales.1.attend.log_temperature, scales.1.attend.query.weight,
    scales.1.attend.key_value.weight, scales.1.attend.out.weight, scales.1.attend.out.bias, scales.1.from_patches.0.weight,
    scales.1.from_patches.0.bias, scales.1.from_patches.1.weight, scales.1.from_patches.1.bias, scales.1.from_cls.0.weight,
    scales.1.from_cls.0.bias, scales.1.from_cls.1.weight, scales.1.from_cls.1.bias, scales.2.attend.log_temperature, scales.2.attend.query.weight,
    scales.2.attend.key_value.weight, scales.2.attend.out.weight, scales.2.attend.out.bias, scales.2.from_patches.0.weight,
    scales.2.from_patches.0.bias, scales.2.from_patches.1.weight, scales.2.from_patches.1.bias, scales.2.from_cls.0.weight,
    scales.2.from_cls.0.bias, scales.2.from_cls.1.weight, scales.2.from_cls.1.bias, reductions.0.patches.halve.weight, reductions.0.patches.halve.bias,
    reductions.0.blur.halve.weight, reductions.0.blur.halve.bias, reductions.0.attend.log_temperature, reductions.0.attend.query.weight,
    reductions.0.attend.key_value.weight, reductions.0.attend.out.weight, reductions.0.attend.out.bias, reductions.1.patches.halve.weight,
    reductions.1.patches.halve.bias, reductions.1.blur.halve.weight, reductions.1.blur.halve.bias, reductions.1.attend.log_temperature,
    reductions.1.attend.query.weight, reductions.1.attend.key_value.weight, reductions.1.attend.out.weight, reductions.1.attend.out.bias]
  refinement/compact: [branches.0.levels.0.0.weight, branches.0.levels.0.1.weight, branches.0.levels.0.1.bias, branches.0.levels.0.1.running_mean,
    branches.0.levels.0.1.running_var, branches.0.levels.0.1.num_batches_tracked, branches.0.levels.1.0.weight, branches.0.levels.1.1.weight,
    branches.0.levels.1.1.bias, branches.0.levels.1.1.running_mean, branches.0.levels.1.1.running_var, branches.0.levels.1.1.num_batches_tracked,
    branches.0.levels.2.0.weight, branches.0.levels.2.1.weight, branches.0.levels.2.1.bias, branches.0.levels.2.1.running_mean,
    branches.0.levels.2.1.running_var, branches.0.levels.2.1.num_batches_tracked, branches.0.levels.3.0.weight, branches.0.levels.3.1.weight,
    branches.0.levels.3.1.bias, branches.0.levels.3.1.running_mean, branches.0.levels.3.1.running_var, branches.0.levels.3.1.num_batches_tracked,
    branches.1.levels.0.0.weight, branches.1.levels.0.1.weight, branches.1.levels.0.1.bias, branches.1.levels.0.1.running_mean,
    branches.1.levels.0.1.running_var, branches.1.levels.0.1.num_batches_tracked, branches.1.levels.1.0.weight, branches.1.levels.1.1.weight,
    branches.1.levels.1.1.bias, branches.1.levels.1.1.running_mean, branches.1.levels.1.1.running_var, branches.1.levels.1.1.num_batches_tracked,
    branches.1.levels.2.0.weight, branches.1.levels.2.1.weight, branches.1.levels.2.1.bias, branches.1.levels.2.1.running_mean,
    branches.1.levels.2.1.running_var, branches.1.levels.2.1.num_batches_tracked, branches.1.levels.3.0.weight, branches.1.levels.3.1.weight,
    branches.1.levels.3.1.bias, branches.1.levels.3.1.running_mean, branches.1.levels.3.1.running_var, branches.1.levels.3.1.num_batches_tracked,
    fusions.0.0.weight, fusions.0.1.weight, fusions.0.1.bias, fusions.0.1.running_mean, fusions.0.1.running_var, fusions.0.1.num_batches_tracked,
    fusions.1.0.weight, fusions.1.1.weight, fusions.1.1.bias, fusions.1.1.running_mean, fusions.1.1.running_var, fusions.1.1.num_batches_tracked,
    regression.0.weight, regression.1.weight, regression.1.bias, regression.1.running_mean, regression.1.running_var, regression.1.num_batches_tracked,
    regression.3.weight, regression.4.weight, regression.4.bias, regression.4.running_mean, regression.4.running_var, regression.4.num_batches_tracked,
    output.weight, output.bias]
