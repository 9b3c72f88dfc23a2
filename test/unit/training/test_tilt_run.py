import pytest
import torch
from helpers import assert_raises_code, parse_json_lines
from tilt_training import write_model, write_scaled_labels

from pclenav_ros.errors import ErrorCode
from pclenav_ros.formats.tilt_model import read_tilt_model
from pclenav_ros.paths import get_shipped_tilt_model_path
from pclenav_ros.sim.probe.datasets import write_simulated_dataset
from pclenav_ros.tilt.models.config import PRESETS, FieldModelConfig
from pclenav_ros.tilt.models.factory import build_network
from pclenav_ros.training.tilt_run import TrainingConfig, train_model
from pclenav_ros.training.tilt_trainer import Trainer


def run_training(dataset, output_path, epochs=2, seed=0, resume=False, preset="field"):
    return train_model(dataset, output_path, TrainingConfig(preset, None, epochs, seed), resume=resume)


@pytest.mark.slow
def test_train_command_writes_model_that_estimate_accepts(dataset, pclenav):
    (record,) = parse_json_lines(pclenav("tilt", "train", dataset, "--out", "model", "--epochs", 1, "--json"))
    assert (record["training_frames"], record["validation_frames"]) == (72, 8)
    assert record["steps"] > 0
    assert "Simulation only" in record["started_from"]["description"]
    (line,) = parse_json_lines(pclenav("tilt", "estimate", dataset / "site00000_000.png", "--model", "model", "--json"))
    assert line["valid"]
    assert line.keys() >= {"file", "frame", "tilt_x_deg", "tilt_y_deg", "seconds"}


def test_train_lowers_loss(dataset, tmp_path, monkeypatch):
    losses = []
    run_step = Trainer.run_step
    monkeypatch.setattr(Trainer, "run_step", lambda self, progress: losses.append(run_step(self, progress)))
    run_training(dataset, tmp_path / "model", epochs=15)
    assert sum(losses[-4:]) < 0.9 * sum(losses[:4])


def test_train_paper_preset_writes_loadable_model(tmp_path):
    write_simulated_dataset(tmp_path / "frames", site_count=2, images_per_site=2, seed=5)
    assert run_training(tmp_path / "frames", tmp_path / "model", epochs=1, preset="paper")["steps"] == 1
    assert read_tilt_model(tmp_path / "model").network.design == PRESETS["paper"].design


def test_train_resumed_after_interrupt_gives_same_weights(dataset, tmp_path, monkeypatch):
    run_training(dataset, tmp_path / "uninterrupted")
    run_step = Trainer.run_step

    def interrupt_at_third_step(self, progress):
        if self.step_count == 3:
            raise KeyboardInterrupt
        return run_step(self, progress)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "run_step", interrupt_at_third_step)
        run_training(dataset, tmp_path / "resumed")
    assert not (tmp_path / "resumed").exists()
    with assert_raises_code(ErrorCode.OUTPUT_EXISTS, "--resume"):
        run_training(dataset, tmp_path / "resumed")
    with assert_raises_code(ErrorCode.CHECKPOINT_MISMATCH, "seed"):
        run_training(dataset, tmp_path / "resumed", seed=1, resume=True)
    run_training(dataset, tmp_path / "resumed", resume=True)
    expected_weights, resumed_weights = (
        read_tilt_model(tmp_path / name).network.state_dict() for name in ("uninterrupted", "resumed")
    )
    assert all(torch.equal(expected_weights[key], resumed_weights[key]) for key in expected_weights)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["resumed", "uninterrupted"]


def test_train_initial_model_lowers_error_and_must_match_preset(dataset, tmp_path):
    from_scratch = run_training(dataset, tmp_path / "from_scratch", epochs=1)
    tuned = train_model(dataset, tmp_path / "tuned", TrainingConfig("field", None, 1, 0), get_shipped_tilt_model_path())
    assert tuned["validation_error_deg"] < 0.8 * from_scratch["validation_error_deg"]
    assert tuned["started_from"]["steps"] > 0
    with assert_raises_code(ErrorCode.MODEL_MISMATCH, "preset"):
        train_model(dataset, tmp_path / "other", TrainingConfig("paper", None, 1, 0), get_shipped_tilt_model_path())


@pytest.mark.parametrize("has_gap", [True, False])
def test_train_one_epoch_fits_output_scale(dataset, tmp_path, pclenav, has_gap):
    other = write_scaled_labels(dataset, tmp_path / "other", 2.5, has_gap)
    train_model(other, tmp_path / "model", TrainingConfig("field", None, 1, 0), get_shipped_tilt_model_path())
    shipped, tuned = (
        parse_json_lines(pclenav("tilt", "evaluate", other, *model, "--json"))[0]
        for model in ([], ["--model", "model"])
    )
    assert tuned["error_deg"] < 0.6 * shipped["error_deg"]
    assert (tmp_path / tuned["picture"]).stat().st_size > 10_000
    assert tuned["gap_error_um"] < 0.6 * shipped["gap_error_um"] if has_gap else tuned["gap_error_um"] is None


@pytest.mark.parametrize("component", ["fourier", "attention", "blur"])
def test_train_ablation_writes_loadable_model(dataset, tmp_path, model, component):
    train_model(dataset, tmp_path / "model", TrainingConfig("field", None, 1, 0, component))
    assert read_tilt_model(tmp_path / "model").network.state_dict().keys() != model.network.state_dict().keys()


def test_train_one_site_raises_bad_dataset(tmp_path, pclenav):
    assert pclenav("tilt", "simulate", "frames", "--sites", 1, "--frames", 2, "--seed", 5).returncode == 0
    with assert_raises_code(ErrorCode.BAD_DATASET):
        run_training(tmp_path / "frames", tmp_path / "model")


def test_train_time_limit_allows_too_few_steps_fails_without_model(dataset, pclenav, tmp_path):
    result = pclenav("tilt", "train", dataset, "--out", "model", "--minutes", 0.002)
    assert result.returncode == 2
    assert "Raise --minutes and add --resume" in result.stderr
    assert [path.name for path in tmp_path.glob("model*")] == ["model.checkpoint"]


@pytest.mark.slow
def test_train_initial_model_of_other_field_design_keeps_design(dataset, tmp_path):
    design = FieldModelConfig(channels=32, depth=1)
    initial_model = write_model(tmp_path / "initial", build_network(design))
    train_model(dataset, tmp_path / "tuned", TrainingConfig("field", None, 1, 0), initial_model)
    assert read_tilt_model(tmp_path / "tuned").network.design == design


def test_train_from_initial_model_interpolates_weights(dataset, tmp_path, model, monkeypatch):
    def shift_bias(self, _):
        self.network.to_gap.bias.data += 1 / self.steps_per_epoch
        self.step_count += 1

    monkeypatch.setattr(Trainer, "run_step", shift_bias)
    train_model(dataset, tmp_path / "tuned", TrainingConfig("field", None, 1, 0), get_shipped_tilt_model_path())
    shift = read_tilt_model(tmp_path / "tuned").network.to_gap.bias - model.network.to_gap.bias
    assert shift.item() == pytest.approx(0.7, abs=0.01)
