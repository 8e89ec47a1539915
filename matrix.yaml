# yaml-language-server: $schema=matrix.schema.json
# Every key is described in docs/matrix-file.md.

engines:
  v3.2.1: {release: 3.2.1}
  v3.2.1-pinned: {release: 3.2.1, dispatch: pinned} # The real engine under option C.
  reference-pinned: {reference: pinned}
  reference-pool: {reference: pool}
  reference-rotating: {reference: rotating}

matrix:
  os: [windows, macos, linux]
  engine: [v3.2.1, v3.2.1-pinned, reference-pinned, reference-pool, reference-rotating]
  conn: [module, thread_local, per_call]
  m: [8, 16]

reps: 1

venv: # With no `rocketride` here, a release gets its own SDK, and any other engine 1.2.0.
  langchain-core: 0.3.86

venvs: # For `--venv`, or a `venv` axis.
  published: {rocketride: 1.2.0, langchain-core: 0.3.86}
  latest: {rocketride: 1.5.0, langchain-core: 1.9.6}

profiles:
  quick: # No engine to download, and about a minute.
    engine: [reference-pinned, reference-rotating]
    m: [8]
    benches:
      data-isolation: {docs: 64, pipes: 8}
  pr: # For a hosted runner with 7 GB, within about 15 minutes.
    engine: [v3.2.1, reference-rotating]
    m: [8]
    reps: 3
    benches:
      data-isolation: {docs: 128, pipes: 16}
  standard: # The whole investigation, with as few pipe starts as it allows.
    engine: [v3.2.1]
    max_reps: 5
    also:
      - {engine: v3.2.1-pinned, conn: module, m: 8, bench: concurrent-processing, variant: engine}
  full:
    reps: 10
  published: # What the earlier harness ran, before its fix for Windows and after.
    engine: [v3.2.1]
    conn: [module, thread_local]
    bench: [fault-isolation, concurrent-processing, data-isolation, authoring-effort, lines-of-code]
    benches:
      concurrent-processing: {variants: [engine, threads4, batch_shared, abatch_blocking, seq]}
      data-isolation: {variants: [engine, shared_dict]}
      fault-isolation: {variants: [engine, langchain]}
  affinity: # The original investigation: does a shared connection fail when a pipe changes thread?
    engine: [v3.2.1, v3.2.1-pinned]
    m: [8]
    bench: [concurrent-processing]
    reps: 10 # With no failure, this bounds the rate below 26%.
    benches:
      concurrent-processing: {variants: [engine, threads4]}
  latest: # Do the results still hold on LangChain 1.x and the newest SDK?
    engine: [v3.2.1]
    venv: [latest]
    m: [8]
    reps: 3
  cost: # What a process for each pipe costs, with waiting and with CPU work.
    engine: [v3.2.1, reference-pool]
    m: [1, 2, 4, 8]
    bench: [cost]
    reps: 3

claims:
  # The five published results, and the fix for the first.
  safe-by-default: # It does not gate, since it turns on a race.
    title: safe by default
    wording: A node with one module-level SQLite connection, which breaks LangChain, has no errors.
    published: 0 errors in 64 documents
    group: published
    where: {bench: concurrent-processing, variant: engine, conn: module, dispatch: shipped}
    checks: &every-document-well
      - {says: no node errors, metric: node_errors, equals: 0}
      - {says: one row for each document, metric: own_rows, equals: rows_expected}
      - {says: none lost, where: &ours {recorded_by: rrmatrix}, metric: docs_lost, equals: 0}
      - {says: none repeated or misrouted, where: *ours, metric: docs_duplicated_or_leaked, equals: 0}

  concurrent-processing:
    title: with the fix
    fix_for: safe-by-default
    wording: With the fix, a connection for each thread or call, pipelines that run side by side have no errors.
    published: 0 errors in 64 documents
    group: published
    gates: true
    where: {bench: concurrent-processing, variant: engine, conn: [thread_local, per_call, unrecorded]}
    checks: *every-document-well

  data-isolation:
    title: data isolation
    wording: No document is lost, repeated or seen by another pipeline.
    published: 0 lost and 0 leaked of 256, over 32 pipelines
    group: published
    gates: true
    where: {bench: data-isolation, variant: engine}
    checks:
      - {says: none lost, metric: docs_lost, equals: 0}
      - {says: none duplicated or leaked, metric: docs_duplicated_or_leaked, equals: 0}

  fault-isolation:
    title: fault isolation
    wording: A crash in one pipeline leaves the server and the other pipelines running.
    published: the server and the other pipelines survive
    group: published
    gates: true
    where: {bench: fault-isolation, variant: engine}
    checks:
      - {says: crash confirmed, metric: crash_confirmed, equals: 1}
      - {says: all 3 siblings finished, metric: siblings_completed, equals: 3}
      - {says: the server survived, metric: server_survived_crash, equals: 1}
      - {says: a new pipe worked, metric: healthy_after_ok, equals: 1}

  authoring-effort:
    title: authoring effort
    wording: A pipeline is a file of data, not code, and the engine's validator accepts it.
    published: 0 lines of code, against 14–17 in LangChain
    group: published
    gates: true
    where: {bench: authoring-effort, variant: engine}
    checks:
      - {says: the pipe validates, metric: pipe_valid, equals: 1}
      - {says: a broken pipe does not, where: *ours, metric: broken_pipe_rejected, equals: 1}
      - {says: lines in LangChain, where: {variant: langchain}, metric: imperative_lines, report: range}

  lines-of-code:
    title: lines of code
    wording: The published examples take 6.0× fewer lines and 3.6× fewer characters than in LangChain.
    published: 6.0× (123 against 689 lines)
    group: published
    where: {bench: lines-of-code, case: published}
    checks:
      - {says: 6.0× fewer lines, metric: line_ratio, equals: 6.0}
      - {says: 3.6× fewer characters, metric: char_ratio, equals: 3.6}
      - {says: ratio of the median lines, metric: median_line_ratio, report: range}
      - says: our own model-written pair
        where: {case: sample}
        metric: line_ratio
        report: range

  # What those results rest on.
  naive-connection:
    wording: A shared database connection fails when a pipeline changes thread, and only then.
    group: support
    where: {bench: concurrent-processing, variant: engine, conn: module}
    checks:
      - {says: errors as expected, where: {dispatch: rotating}, metric: node_errors, at_least: 1}
      - {says: no errors, where: {dispatch: pinned}, metric: node_errors, equals: 0}
      - {says: errors, where: {dispatch: [pool, shipped]}, metric: node_errors, report: rate}

  pipes-are-processes:
    wording: Each pipeline runs in a process of its own.
    published: one process each
    group: support
    gates: true
    where: {bench: concurrent-processing, variant: engine}
    checks:
      - {says: as many pids as pipes, metric: marker_pids, equals: m}
      - {says: no process shared, where: *ours, metric: shared_processes, equals: 0}

  exactly-once:
    wording: Each document runs exactly once, in the pipeline that it was sent to.
    group: support
    gates: true
    where:
      bench: [concurrent-processing, fault-isolation]
      variant: [engine, threads4]
      recorded_by: rrmatrix
    checks:
      - {says: none lost, metric: docs_lost, equals: 0}
      - {says: none repeated or misrouted, metric: docs_duplicated_or_leaked, equals: 0}

  one-thread-a-pipe:
    wording: A pipeline that is asked to use one thread stays on that thread.
    published: assumed
    group: support
    where: {bench: [concurrent-processing, data-isolation], variant: engine}
    checks:
      - {says: no pipe changed thread, metric: rotating_pipes, equals: 0, unrecorded: skip}

  controls-fail:
    wording: The test can see errors, since four threads on one connection do fail.
    published: 31 errors in 32 files
    group: support
    gates: true
    control: true
    where: {bench: concurrent-processing, variant: threads4}
    checks:
      - {says: errors as expected, metric: node_errors, at_least: 1}

  warm-pool-speed:
    wording: Once started, the pipelines beat a plain LangChain loop on the same machine.
    published: 0.09× (0.59 s against 6.7 s)
    group: support
    where: {bench: concurrent-processing, variant: engine}
    checks:
      - says: the loop
        where: {recorded_by: rrmatrix, conn: [thread_local, per_call]}
        metric: wall_s
        faster_than: &the-loop {bench: concurrent-processing, variant: seq}
      # The earlier harness ran one conn mode at a time, and the published figure is of `module`.
      - {says: the loop, where: {recorded_by: earlier}, metric: wall_s, faster_than: *the-loop}

  cost-sides-work:
    wording: Every side of the cost bench does its work, so that the sides can be compared.
    group: support
    gates: true
    where: {bench: cost}
    checks:
      - {says: the work was done, metric: work_done, equals: 1}

  # The LangChain side.
  langchain-idioms:
    wording: LangChain, used in the three published ways, crashes or runs one document at a time.
    published: .batch fails 64 of 64; .abatch and a loop take about 6.7 s
    group: langchain
    gates: true
    where: {bench: concurrent-processing}
    checks:
      - {says: .batch finished no document, where: {variant: batch_shared}, metric: n_ok, equals: 0}
      - {says: .abatch ran one at a time, where: {variant: abatch_blocking}, metric: overlap, at_most: 1.1}
      - {says: the loop ran one at a time, where: {variant: seq}, metric: overlap, at_most: 1.1}

  langchain-in-process-crash:
    wording: In LangChain, the same crash loses every document in the process.
    published: 0 of 4 complete
    group: langchain
    gates: true
    control: true
    where: {bench: fault-isolation, variant: langchain}
    checks:
      - {says: the crashed run finished none, metric: completed, equals: 0}
      - {says: a healthy run finished 4 of 4, metric: healthy_completed, equals: 4}
      - {says: finished on a process pool, where: {variant: process_pool}, metric: completed, report: range}

  langchain-shared-dict:
    wording: LangChain threads that update one dictionary without a lock lose updates.
    published: 38–84% lost
    group: langchain
    where: {bench: data-isolation, variant: shared_dict}
    checks:
      - {says: updates lost, metric: lost_updates, at_least: 1, reps: any}
      - {says: updates lost, metric: lost_updates, report: range}
      - {says: percent lost, metric: lost_percent, report: range}

  langchain-with-care:
    wording: Written with the same care as RocketRide's side, LangChain has no errors either.
    group: langchain
    checks:
      - says: no errors
        where: {bench: concurrent-processing, variant: langchain, conn: [thread_local, per_call]}
        metric: node_errors
        equals: 0
      - {says: no document lost, where: {bench: data-isolation, variant: langchain}, metric: docs_lost, equals: 0}
      - {says: no update lost under a lock, where: {variant: locked_dict}, metric: lost_updates, equals: 0}

  # Of the nodes that `rrmatrix audit` or `nodes` names.
  node-runs:
    wording: The node's cases pass one at a time on one thread.
    gates: true
    group: node
    where: {bench: audit}
    checks:
      - {says: its cases passed, metric: control_failures, equals: 0}

  node-survives-rotation:
    wording: The node gives the same results when the thread changes, even within a document.
    gates: true
    group: node
    where: {bench: audit}
    checks:
      - {says: the same results, metric: rotation_failures, equals: 0}

  node-survives-threads:
    wording: The node gives the same results with several documents open in one pipe.
    gates: true
    group: node
    where: {bench: audit}
    checks:
      - {says: the same results, metric: threads_failures, equals: 0}

  node-keeps-documents-apart:
    wording: Nothing of one document appears in another's result.
    gates: true
    group: node
    where: {bench: audit, variant: [node, appending]} # The others remember on purpose.
    checks:
      - {says: no leak, metric: leak_failures, equals: 0}

  node-sends-once:
    wording: A node that sends on a lane does not also let its input pass on that lane.
    gates: true
    group: node
    where: {bench: audit, variant: [node, remembering]} # The others append on purpose.
    checks:
      - {says: nothing sent twice, metric: twice_failures, equals: 0}
