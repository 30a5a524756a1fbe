import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Locale;
import java.util.Map;
import org.apache.flink.api.common.JobExecutionResult;
import org.apache.flink.api.common.accumulators.LongCounter;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.util.Collector;

/**
 * The jobs `uniform` and `hot_set` of WORKLOADS.md, with their state in RocksDB.
 *
 * <p>Writing each key once warms the JVM. The CPU time of the whole process is taken from the
 * first update to the last.
 */
public final class FlinkState {
    private static final int WORKERS = 2;
    private static final TypeInformation<Tuple2<Long, Long>> KEY =
            Types.TUPLE(Types.LONG, Types.LONG);
    private static volatile long started;
    private static volatile long ended;

    public static void main(String[] args) throws Exception {
        if (args.length != 5) {
            System.err.println("usage: FlinkState uniform|hot_set KEYS RECORDS MEMORY DIR");
            System.exit(2);
        }
        boolean isHot = args[0].equals("hot_set");
        long keys = Long.parseLong(args[1]);
        long records = Long.parseLong(args[2]);
        // The whole budget is block cache, and the write buffers come on top. Under managed memory
        // of this size, RocksDB reads its indexes again for nearly every record.
        Map<String, String> settings =
                Map.of(
                        "state.backend.type", "rocksdb",
                        "state.backend.rocksdb.localdir", args[4],
                        "state.backend.rocksdb.memory.managed", "false",
                        "state.backend.rocksdb.use-bloom-filter", "true",
                        "state.backend.rocksdb.compression.per.level", "NO_COMPRESSION",
                        "state.backend.rocksdb.block.cache-size",
                                Long.parseLong(args[3]) / WORKERS + "b");
        StreamExecutionEnvironment env = FlinkBench.environment(WORKERS, settings);
        env.fromSequence(0, keys + records - 1)
                .setParallelism(1)
                .map(i -> key(i < keys ? i : pick(i - keys, records, keys, isHot)), KEY)
                .setParallelism(1)
                .keyBy(key -> key, KEY)
                .flatMap(new Update())
                .sinkTo(new DiscardingSink<>());
        JobExecutionResult job = env.execute(args[0]);
        System.out.printf(
                Locale.ROOT,
                "{\"records\":%d,\"cpu_seconds\":%.6f,\"checksum\":%d}%n",
                records,
                (ended - started) / 1e9,
                job.<Long>getAccumulatorResult("checksum"));
    }

    private static long cpuTime() {
        return ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class).getProcessCpuTime();
    }

    private static long pick(long index, long records, long keys, boolean isHot) {
        if (index == 0) {
            started = cpuTime();
        } else if (index == records - 1) {
            ended = cpuTime();
        }
        long any = Records.draw(1, index);
        return isHot && Long.remainderUnsigned(Records.draw(2, index), 100) < 98
                ? (index / 100 + Long.remainderUnsigned(any, keys / 50)) % keys
                : Long.remainderUnsigned(any, keys);
    }

    private static Tuple2<Long, Long> key(long number) {
        return Tuple2.of(number, Records.draw(3, number));
    }

    private static final class Update extends RichFlatMapFunction<Tuple2<Long, Long>, Long> {
        private final LongCounter checksum = new LongCounter();
        private transient ValueState<byte[]> state;

        @Override
        public void open(OpenContext context) {
            getRuntimeContext().addAccumulator("checksum", checksum);
            var type = PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO;
            state = getRuntimeContext().getState(new ValueStateDescriptor<>("value", type));
        }

        @Override
        public void flatMap(Tuple2<Long, Long> key, Collector<Long> out) throws Exception {
            byte[] value = state.value();
            if (value == null) {
                value = new byte[100];
                for (int at = 8; at < value.length; at++) {
                    value[at] = (byte) (Records.draw(key.f0, at / 8 - 1) >>> 8 * (at % 8));
                }
            }
            ByteBuffer bytes = ByteBuffer.wrap(value).order(ByteOrder.LITTLE_ENDIAN);
            long count = bytes.getLong(0) + 1;
            bytes.putLong(0, count);
            state.update(value);
            if ((key.f0 & 255) == 0) {
                checksum.add(count);
            }
        }
    }
}
