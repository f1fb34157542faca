version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    # Imports point one way. From the bottom up, each rule lists what a layer may import, so a new package or library needs
    # a place here. A name matches as a prefix, or exactly if it ends in "$". Every rule whose files match applies.
    depguard:
      rules:
        contracts:
          files: ["!$test", "${base-path}/mqtype/*", "${base-path}/storage/*"]
          allow: [$gostd]
        memory-store:
          files: ["!$test", "${base-path}/storage/memstore/*", "${base-path}/storage/storagetest/*"]
          allow: [$gostd, github.com/pocketmq/mq/storage$, github.com/google/btree]
        pebble-store:
          files: ["!$test", "${base-path}/internal/pebbledb/**", "${base-path}/storage/pebblestore/*"]
          allow: [$gostd, github.com/pocketmq/mq/storage$, github.com/pocketmq/mq/internal/pebbledb,
            github.com/cockroachdb/pebble/v2, golang.org/x/sys/unix]
        basics:
          files: ["!$test", "${base-path}/internal/clock/**", "${base-path}/internal/errs/**",
            "${base-path}/internal/format/**"]
          allow: [$gostd, github.com/pocketmq/mq/mqtype, github.com/pocketmq/mq/storage$,
            github.com/pocketmq/mq/internal/clock, github.com/pocketmq/mq/internal/errs,
            github.com/pocketmq/mq/internal/format, github.com/cockroachdb/tokenbucket,
            github.com/mackerelio/go-osstat/uptime]
        engine-parts:
          files: ["!$test", "${base-path}/internal/engine/*/**", "!${base-path}/internal/engine/{relay,rules,stored}/*"]
          allow: [$gostd, github.com/pocketmq/mq/mqtype, github.com/pocketmq/mq/storage$,
            github.com/pocketmq/mq/internal/clock, github.com/pocketmq/mq/internal/errs,
            github.com/pocketmq/mq/internal/format, github.com/pocketmq/mq/internal/engine/,
            github.com/bits-and-blooms/bloom/v3, github.com/google/btree, github.com/robfig/cron/v3]
        below-delivery:
          files: ["!$test", "${base-path}/internal/engine/*/**",
            "!${base-path}/internal/engine/{delivery,relay,rules,stored}/*"]
          deny:
            - {pkg: github.com/pocketmq/mq/internal/engine/delivery, desc: delivery builds on the other parts}
        backend:
          files: ["!$test", "${base-path}/internal/backend/**"]
          allow: [$gostd, github.com/pocketmq/mq/mqtype, github.com/pocketmq/mq/storage$,
            github.com/pocketmq/mq/internal/clock, github.com/pocketmq/mq/internal/errs,
            github.com/pocketmq/mq/internal/format, github.com/pocketmq/mq/internal/backend$,
            github.com/pocketmq/mq/internal/engine/, github.com/dgryski/go-sip13]
        engine:
          files: ["!$test", "${base-path}/internal/engine/*", "${base-path}/internal/engine/{relay,rules,stored}/*",
            "${base-path}/internal/bridge/*"]
          allow: [$gostd, github.com/pocketmq/mq/mqtype, github.com/pocketmq/mq/storage$,
            github.com/pocketmq/mq/internal/clock, github.com/pocketmq/mq/internal/errs,
            github.com/pocketmq/mq/internal/format, github.com/pocketmq/mq/internal/backend,
            github.com/pocketmq/mq/internal/engine, github.com/dgryski/go-sip13, github.com/google/btree]
        shard:
          files: ["!$test", "${base-path}/internal/shard/**"]
          allow: [$gostd, github.com/pocketmq/mq/mqtype, github.com/pocketmq/mq/storage$,
            github.com/pocketmq/mq/internal/clock, github.com/pocketmq/mq/internal/errs,
            github.com/pocketmq/mq/internal/format, github.com/pocketmq/mq/internal/backend,
            github.com/pocketmq/mq/internal/engine, github.com/pocketmq/mq/internal/shard]
        snapshot:
          files: ["!$test", "${base-path}/internal/snapshot/**"]
          allow: [$gostd, github.com/pocketmq/mq/mqtype, github.com/pocketmq/mq/storage$,
            github.com/pocketmq/mq/internal/clock, github.com/pocketmq/mq/internal/errs,
            github.com/pocketmq/mq/internal/format, github.com/pocketmq/mq/internal/backend,
            github.com/pocketmq/mq/internal/engine, github.com/pocketmq/mq/internal/pebbledb,
            github.com/pocketmq/mq/internal/snapshot, github.com/pocketmq/mq/storage/pebblestore]
        dispatch:
          files: ["!$test", "${base-path}/internal/dispatch/**"]
          allow: [$gostd, github.com/pocketmq/mq/mqtype, github.com/pocketmq/mq/storage$,
            github.com/pocketmq/mq/internal/clock, github.com/pocketmq/mq/internal/errs,
            github.com/pocketmq/mq/internal/format, github.com/pocketmq/mq/internal/backend$,
            github.com/pocketmq/mq/internal/backend/quota, github.com/pocketmq/mq/internal/dispatch,
            github.com/pocketmq/mq/internal/engine/]
        dedup:
          files: ["!$test", "${base-path}/dedup/**", "!${base-path}/dedup/redisdedup/*"]
          allow: [$gostd, github.com/pocketmq/mq/mqtype, github.com/pocketmq/mq/storage$,
            github.com/pocketmq/mq/internal/clock, github.com/pocketmq/mq/internal/errs,
            github.com/pocketmq/mq/internal/format, github.com/pocketmq/mq/dedup,
            github.com/pocketmq/mq/internal/dispatch/scope, github.com/pocketmq/mq/internal/engine/,
            github.com/pocketmq/mq/storage/pebblestore, github.com/pocketmq/mq/internal/sqltable]
        redisdedup:
          files: ["!$test", "${base-path}/dedup/redisdedup/*"]
          allow: [$gostd, github.com/pocketmq/mq/internal/errs, github.com/pocketmq/mq/internal/dispatch/scope,
            github.com/redis/go-redis/v9]
        sqltable:
          files: ["!$test", "${base-path}/internal/sqltable/*"]
          allow: [$gostd, github.com/pocketmq/mq/internal/errs]
        mq:
          files: ["!$test", "${base-path}/*"]
          allow: [$gostd, github.com/pocketmq/mq/mqtype, github.com/pocketmq/mq/storage$,
            github.com/pocketmq/mq/internal/clock, github.com/pocketmq/mq/internal/errs,
            github.com/pocketmq/mq/internal/format, github.com/pocketmq/mq/internal/backend,
            github.com/pocketmq/mq/internal/engine, github.com/pocketmq/mq/internal/dispatch,
            github.com/pocketmq/mq/internal/snapshot, github.com/pocketmq/mq/storage/pebblestore,
            github.com/pocketmq/mq/internal/bridge, github.com/pocketmq/mq/internal/shard/local]
        rpc:
          files: ["!$test", "${base-path}/internal/rpc/**"]
          allow: [$gostd, github.com/pocketmq/mq/mqtype, github.com/pocketmq/mq/storage$,
            github.com/pocketmq/mq/internal/clock, github.com/pocketmq/mq/internal/errs,
            github.com/pocketmq/mq/internal/format, github.com/pocketmq/mq/internal/backend,
            github.com/pocketmq/mq/internal/engine, github.com/pocketmq/mq/internal/rpc, connectrpc.com/connect,
            google.golang.org/protobuf]
        remote:
          files: ["!$test", "${base-path}/remote/*"]
          allow: [$gostd, github.com/pocketmq/mq/mqtype, github.com/pocketmq/mq/storage$,
            github.com/pocketmq/mq/internal/clock, github.com/pocketmq/mq/internal/errs,
            github.com/pocketmq/mq/internal/format, github.com/pocketmq/mq/internal/backend,
            github.com/pocketmq/mq/internal/engine, github.com/pocketmq/mq$, github.com/pocketmq/mq/internal/rpc,
            github.com/pocketmq/mq/internal/bridge, github.com/pocketmq/mq/internal/shard]
        operator:
          files: ["!$test", "${base-path}/internal/operator/**"]
          allow: [$gostd, github.com/pocketmq/mq/mqtype, github.com/pocketmq/mq/storage$,
            github.com/pocketmq/mq/internal/clock, github.com/pocketmq/mq/internal/errs,
            github.com/pocketmq/mq/internal/format, github.com/pocketmq/mq/internal/backend,
            github.com/pocketmq/mq/internal/engine, github.com/pocketmq/mq$, github.com/pocketmq/mq/internal/operator,
            github.com/dustin/go-humanize]
        cluster:
          files: ["!$test", "${base-path}/cluster/*", "${base-path}/internal/cluster/**"]
          allow: [$gostd, github.com/pocketmq/mq/mqtype, github.com/pocketmq/mq/storage$,
            github.com/pocketmq/mq/internal/clock, github.com/pocketmq/mq/internal/errs,
            github.com/pocketmq/mq/internal/format, github.com/pocketmq/mq/internal/backend,
            github.com/pocketmq/mq/internal/engine, github.com/pocketmq/mq$, github.com/pocketmq/mq/internal/cluster,
            github.com/pocketmq/mq/internal/rpc, github.com/pocketmq/mq/storage/memstore,
            github.com/pocketmq/mq/storage/pebblestore, connectrpc.com/connect, github.com/hashicorp/go-hclog,
            github.com/hashicorp/raft, github.com/pocketmq/mq/internal/bridge, github.com/pocketmq/mq/internal/shard,
            github.com/pocketmq/mq/internal/pebbledb, github.com/cockroachdb/pebble/v2/vfs, google.golang.org/protobuf/proto]
        gateway:
          files: ["!$test", "${base-path}/gateway/**", "${base-path}/internal/rocketmq/**"]
          allow: [$gostd, github.com/pocketmq/mq/mqtype, github.com/pocketmq/mq/storage$,
            github.com/pocketmq/mq/internal/clock, github.com/pocketmq/mq/internal/errs,
            github.com/pocketmq/mq/internal/format, github.com/pocketmq/mq/internal/backend,
            github.com/pocketmq/mq/internal/engine, github.com/pocketmq/mq$, github.com/pocketmq/mq/gateway,
            github.com/pocketmq/mq/internal/rocketmq, github.com/pocketmq/mq/internal/rpc, connectrpc.com/connect,
            google.golang.org/protobuf, github.com/klauspost/compress/zstd, github.com/pierrec/lz4/v4,
            github.com/pocketmq/mq/internal/bridge]
        admin:
          files: ["!$test", "${base-path}/admin/*"]
          allow: [$gostd, github.com/pocketmq/mq/mqtype, github.com/pocketmq/mq/storage$,
            github.com/pocketmq/mq/internal/clock, github.com/pocketmq/mq/internal/errs,
            github.com/pocketmq/mq/internal/format, github.com/pocketmq/mq/internal/backend,
            github.com/pocketmq/mq/internal/engine, github.com/pocketmq/mq$, github.com/pocketmq/mq/internal/operator,
            github.com/pocketmq/mq/internal/rpc/guard, github.com/dustin/go-humanize,
            github.com/pocketmq/mq/internal/bridge]
        metrics:
          files: ["!$test", "${base-path}/metrics/*"]
          allow: [$gostd, github.com/pocketmq/mq/mqtype, github.com/pocketmq/mq/storage$,
            github.com/pocketmq/mq/internal/clock, github.com/pocketmq/mq/internal/errs,
            github.com/pocketmq/mq/internal/format, github.com/pocketmq/mq/internal/backend,
            github.com/pocketmq/mq/internal/engine, github.com/pocketmq/mq$, github.com/pocketmq/mq/internal/operator,
            github.com/prometheus/client_golang, go.opentelemetry.io/otel]
        mqtest:
          files: ["!$test", "${base-path}/mqtest/*"]
          allow: [$gostd, github.com/pocketmq/mq/mqtype, github.com/pocketmq/mq/storage$,
            github.com/pocketmq/mq/internal/clock, github.com/pocketmq/mq/internal/errs,
            github.com/pocketmq/mq/internal/format, github.com/pocketmq/mq/internal/backend,
            github.com/pocketmq/mq/internal/engine, github.com/pocketmq/mq$, github.com/pocketmq/mq/internal/dispatch,
            github.com/pocketmq/mq/internal/operator, github.com/pocketmq/mq/internal/rocketmq/strict,
            github.com/pocketmq/mq/storage/memstore,
            github.com/pocketmq/mq/internal/bridge]
        jobs:
          files: ["!$test", "${base-path}/jobs/**"]
          allow: [$gostd, github.com/pocketmq/mq$, github.com/pocketmq/mq/jobs$, github.com/pocketmq/mq/mqtest$]
        sqltx:
          files: ["!$test", "${base-path}/sqltx/*"]
          allow: [$gostd, github.com/pocketmq/mq$, github.com/pocketmq/mq/dedup/sqldedup,
            github.com/pocketmq/mq/internal/clock/lograte, github.com/pocketmq/mq/internal/errs,
            github.com/pocketmq/mq/internal/sqltable]
        mqpubsub:
          files: ["!$test", "${base-path}/mqpubsub/**"]
          allow: [$gostd, github.com/pocketmq/mq, gocloud.dev]
          deny:
            - {pkg: github.com/pocketmq/mq/internal, desc: it builds on the public packages}
        programs:
          files: ["!$test", "${base-path}/cmd/**", "${base-path}/docs/**", "${base-path}/internal/cli/**",
            "${base-path}/examples/**", "!${base-path}/examples/orders/**"]
          allow: [$gostd, github.com/pocketmq/mq, github.com/dustin/go-humanize, github.com/prometheus/client_golang,
            github.com/schollz/progressbar/v3, github.com/spf13, golang.org/x/sys/unix, golang.org/x/term]
        # The product imports nothing that is for tests.
        test-support:
          files: ["!$test", "${base-path}/**", "!${base-path}/bench/**", "!${base-path}/e2e/**",
            "!${base-path}/internal/testing/**", "!${base-path}/mqtest/*", "!${base-path}/gateway/gatewaytest/*",
            "!${base-path}/jobs/jobstest/*", "!${base-path}/storage/storagetest/*"]
          deny:
            - {pkg: testing, desc: it is for tests}
            - {pkg: github.com/pocketmq/mq/gateway/gatewaytest, desc: it is for tests}
            - {pkg: github.com/pocketmq/mq/internal/testing, desc: it is for tests}
            - {pkg: github.com/pocketmq/mq/jobs/jobstest, desc: it is for tests}
            - {pkg: github.com/pocketmq/mq/mqtest, desc: it is for tests}
            - {pkg: github.com/pocketmq/mq/storage/storagetest, desc: it is for tests}
        # Whatever has no layer above may import nothing but the standard library.
        unplaced:
          files: ["!$test", "!${base-path}/*", "!${base-path}/admin/*", "!${base-path}/bench/**", "!${base-path}/cluster/*",
            "!${base-path}/cmd/**", "!${base-path}/dedup/**", "!${base-path}/docs/**", "!${base-path}/e2e/**",
            "!${base-path}/examples/**", "!${base-path}/gateway/**", "!${base-path}/metrics/*", "!${base-path}/mqtest/*",
            "!${base-path}/jobs/**", "!${base-path}/mqtype/*", "!${base-path}/remote/*", "!${base-path}/storage/*",
            "!${base-path}/mqpubsub/**", "!${base-path}/sqltx/*",
            "!${base-path}/storage/{memstore,pebblestore,storagetest}/*",
            "!${base-path}/internal/{backend,bridge,cli,clock,cluster,dispatch,engine,errs,format,operator,pebbledb,rocketmq,rpc,shard,snapshot,sqltable,testing}/**"]
          allow: [$gostd]
    gocritic:
      disabled-checks: [ifElseChain] # a chain can scope a variable to each condition, and a switch cannot
    staticcheck:
      checks: [all, -QF1008] # naming an embedded field can make a line clearer
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,testing.TB"
        - name: error-strings
        - name: receiver-naming
        - name: var-naming
  exclusions:
    presets: [std-error-handling]
    rules:
      # Inside the module, a method that implements an interface has its contract there.
      - path: (^|/)internal/
        text: exported method .* should have comment

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
