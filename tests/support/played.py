"""A made-up run whose reps are written only as the real rounds ask for them."""

import dataclasses

from harness.model.provenance import Provenance, Setup
from harness.model.trial import Cell, Trial
from harness.runner.rounds import Rounds
from harness.store.records import FORMAT, AttemptRecord
from provision.engine import EngineSpec
from tests.support.inputs import selected
from tests.support.runs import BENCH, DOCS, IO_S, MadeUpRun

SHIPPED = selected(profile="quick")


class PlayedRun(MadeUpRun):
    """Add trials as to a `MadeUpRun`, and then `play`. `reps` is the ceiling."""

    def __init__(self, path, **options):
        super().__init__(path, **options)
        self.trials, self.played, self._row_lost_in = {}, [], ()

    def pool(self, *arguments, loses_a_row=(), **options):
        """`loses_a_row` holds the numbers of the reps that do."""
        self._row_lost_in = loses_a_row
        super().pool(*arguments, **options)
        self._row_lost_in = ()
        return self

    def trial(self, variant, make_rep, *, engine=None, dispatch="shipped", conn=None, m=None):
        trial = Trial(BENCH, variant, self.os, engine, conn, m, None, {"docs": DOCS, "io_s": IO_S})
        of_engine = Setup(build=self.build.identity, reference=False, dispatch=dispatch)
        setup = self.setup.updated(of_engine) if engine else self.setup
        self.trials[trial] = setup, make_rep, self._row_lost_in
        return self

    def play(self, *, afford=None, until_settled=True, max_reps=1):
        """As a command does. `afford` is a budget, counted in reps."""
        selection = self._selection(until_settled, afford, max_reps)
        setups = {trial: setup for trial, (setup, *_) in self.trials.items()}
        self.folder.declare(self.claims, setups, self.reps, sequential=selection.sequential)
        rounds, self.played = Rounds(selection, self.folder, self.trials), []

        def fits(_):
            return afford is None or len(self.played) < afford

        for number in rounds.numbers(fits):
            for trial, rep in rounds.work(number):
                if fits(trial):
                    rounds.begin(trial, rep)
                    self._write(trial, rep)
        if selection.sequential:
            rounds.stop_settled(last=True, out_of_time=afford is not None)
        return self

    @property
    def counts(self):
        """How many reps each trial has, in the order in which they were added."""
        return [self.folder.reps_begun(trial) for trial in self.trials]

    def _selection(self, until_settled, afford, max_reps):
        engines = {
            trial.engine: EngineSpec(
                trial.engine, dispatch=None if setup.dispatch == "shipped" else setup.dispatch
            )
            for trial, (setup, *_) in self.trials.items()
            if trial.engine
        }
        return dataclasses.replace(
            SHIPPED,
            cells={Cell(self.os): tuple(self.trials)},
            engines=engines,
            reps=self.reps,
            most_reps=max_reps,
            matrix=SHIPPED.matrix.model_copy(update={"claims": self.claims}),
            until_settled=until_settled,
            budget_s=afford,
        )

    def _write(self, trial, number):
        setup, make_rep, row_lost_in = self.trials[trial]
        events, metrics = make_rep(number)
        if number in row_lost_in:
            metrics["sqlite_rows"] -= 1
        record = AttemptRecord(
            format=FORMAT,
            trial=trial,
            rep=number,
            attempt=self.folder.next_attempt(trial, number),
            started="2026-01-01T00:00:00+00:00",
            setup=setup,
            provenance=Provenance(self.host, engine=self.build if trial.engine else None),
            metrics=metrics,
        )
        self.folder.write_evidence(record, self.folder.packed(events), self.path / "no logs")
        self.folder.write_results(record)
        self.played.append((trial.variant, trial.conn, number))
