# Selects the optional features for Cargo. Each command gets all of them, so they are built once.
optional=(--package highwater-cluster --package highwater-kafka --package highwater-examples
    --package highwater-parquet --package highwater-postgres
    --features highwater-cluster/timely,highwater-kafka/broker-tests,highwater-postgres/client
    --features highwater-examples/cluster,highwater-examples/kafka,highwater-examples/zstd
    --features highwater-examples/parquet,highwater-examples/postgres,highwater-parquet/arrow)
