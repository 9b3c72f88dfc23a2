"""The result of a replay, and its JUnit XML."""

from dataclasses import dataclass
from xml.etree import ElementTree

from pclenav_ros.messages.losses import MessageLoss
from pclenav_ros.replay.comparison import OutputComparison, OutputComparisons
from pclenav_ros.replay.navigation import NavigationReplay


@dataclass(frozen=True)
class ReplayResult:
    comparisons: OutputComparisons
    navigation: NavigationReplay | None  # in its final state
    losses: list[MessageLoss]
    warnings: list[str]
    has_recorded_settings: bool
    start_s: float  # the time of the first message
    bag_duration_s: float
    elapsed_s: float  # wall time

    @property
    def compared_count(self) -> int:
        return sum(comparison.compared_count for comparison in self.comparisons)

    @property
    def first_failure(self) -> OutputComparison | None:
        """The comparison with the earliest difference. Differences that lost messages may explain come last."""
        failures = [comparison for comparison in self.comparisons if comparison.first_difference]
        return min(
            failures, key=lambda failure: (bool(failure.input_losses), failure.first_difference or ()), default=None
        )

    @property
    def passed(self) -> bool:
        """A bag that pclenav recorded must also have at least one output to compare."""
        return self.first_failure is None and bool(self.compared_count or not self.has_recorded_settings)

    def describe_difference(self, comparison: OutputComparison) -> str | None:
        """Return the topic, the time and the description of the first difference, or None if there is none."""
        if comparison.first_difference is None:
            return None
        stamp_s, description = comparison.first_difference
        cause = f"; {comparison.input_losses}" if comparison.input_losses else ""
        return f"{comparison.topic} at {stamp_s - self.start_s:.3f} s: {description}{cause}"

    def to_junit_xml(self) -> bytes:
        comparisons = list(self.comparisons)
        suites = ElementTree.Element("testsuites")
        suite = ElementTree.SubElement(
            suites,
            "testsuite",
            name="pclenav replay",
            time=f"{self.elapsed_s:.3f}",
            tests=str(len(comparisons)),
            failures=str(sum(bool(comparison.first_difference) for comparison in comparisons)),
            skipped=str(sum(comparison.is_skipped for comparison in comparisons)),
        )
        for comparison in comparisons:
            test_case = ElementTree.SubElement(suite, "testcase", classname="pclenav.replay", name=comparison.topic)
            if description := self.describe_difference(comparison):
                ElementTree.SubElement(test_case, "failure", message=description)
            elif comparison.is_skipped:
                reason = f"None of {comparison.recorded_count} recorded messages could be compared."
                ElementTree.SubElement(test_case, "skipped", message=reason)
        return ElementTree.tostring(suites, "utf-8", xml_declaration=True)
