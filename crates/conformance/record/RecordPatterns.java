import java.time.Duration;
import java.util.*;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.stream.*;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.cep.CEP;
import org.apache.flink.cep.functions.*;
import org.apache.flink.cep.nfa.aftermatch.AfterMatchSkipStrategy;
import org.apache.flink.cep.nfa.compiler.NFACompiler;
import org.apache.flink.cep.pattern.Pattern;
import org.apache.flink.cep.pattern.conditions.IterativeCondition;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;

/** Prints random patterns and records with what Flink's CEP library makes of them, as JSON Lines. */
public class RecordPatterns {
    /** A record is its number, its time and its letter. */
    record Scenario(String json, Pattern<Tuple3<Integer, Long, Character>, ?> pattern,
            List<Tuple3<Integer, Long, Character>> records, Queue<String> matches, Queue<String> timeouts) {}

    static final List<Scenario> ALL = new ArrayList<>();

    /** Takes some letters. With `unlike`, not the letter of that step's last record. */
    static class Letters extends IterativeCondition<Tuple3<Integer, Long, Character>> {
        final String letters, unlike;

        Letters(String letters, String unlike) {
            this.letters = letters;
            this.unlike = unlike;
        }

        @Override
        public boolean filter(Tuple3<Integer, Long, Character> it,
                Context<Tuple3<Integer, Long, Character>> cx) throws Exception {
            Character last = null;
            if (unlike != null) for (var earlier : cx.getEventsForPattern(unlike)) last = earlier.f2;
            return letters.indexOf(it.f2) >= 0 && !it.f2.equals(last);
        }
    }

    static class Keep extends PatternProcessFunction<Tuple3<Integer, Long, Character>, String>
            implements TimedOutPartialMatchHandler<Tuple3<Integer, Long, Character>> {
        final int scenario;

        Keep(int scenario) {
            this.scenario = scenario;
        }

        static String words(Map<String, List<Tuple3<Integer, Long, Character>>> match) {
            return new TreeMap<>(match).entrySet().stream()
                    .flatMap(step -> step.getValue().stream().map(it -> step.getKey() + it.f0))
                    .collect(Collectors.joining(" ", "\"", "\""));
        }

        @Override
        public void processMatch(Map<String, List<Tuple3<Integer, Long, Character>>> match,
                Context cx, Collector<String> out) {
            ALL.get(scenario).matches.add(words(match));
        }

        @Override
        public void processTimedOutMatch(Map<String, List<Tuple3<Integer, Long, Character>>> match,
                Context cx) {
            ALL.get(scenario).timeouts.add(words(match));
        }
    }

    static <T> T pick(Random random, List<T> choices) {
        return choices.get(random.nextInt(choices.size()));
    }

    static Scenario make(Random random) {
        int count = 1 + random.nextInt(3), within = 3 + random.nextInt(12);
        String target = "" + "ABC".charAt(random.nextInt(count));
        String skip = pick(random, List.of("none", "none", "none", "next", "past_last", "first", "last"));
        AfterMatchSkipStrategy strategy = switch (skip) {
            case "next" -> AfterMatchSkipStrategy.skipToNext();
            case "past_last" -> AfterMatchSkipStrategy.skipPastLastEvent();
            case "first" -> AfterMatchSkipStrategy.skipToFirst(target);
            case "last" -> AfterMatchSkipStrategy.skipToLast(target);
            default -> AfterMatchSkipStrategy.noSkip();
        };
        Pattern<Tuple3<Integer, Long, Character>, Tuple3<Integer, Long, Character>> pattern = null;
        var steps = new ArrayList<String>();
        boolean followsAbsence = false;
        for (int step = 0; step < count; step++) {
            String name = "" + "ABC".charAt(step), letters = pick(random, List.of("a", "b", "c", "ab", "bc"));
            String unlike = random.nextInt(5) == 0 ? "" + "ABC".charAt(random.nextInt(step + 1)) : null;
            boolean isNext = random.nextInt(3) == 0, isConsecutive = random.nextBoolean();
            int[] times = pick(random, List.of(new int[] {1, 1}, new int[] {1, 1}, new int[] {1, 1},
                    new int[] {2, 2}, new int[] {1, 3}, new int[] {2, 3}, new int[] {1, 99}, new int[] {0, 1},
                    new int[] {0, 2}));
            int least = followsAbsence ? Math.max(times[0], 1) : times[0], most = times[1];
            pattern = step == 0 ? Pattern.begin(name, strategy) : isNext ? pattern.next(name) : pattern.followedBy(name);
            pattern = pattern.where(new Letters(letters, unlike));
            if (most > 1) pattern = most == 99 ? pattern.oneOrMore() : pattern.times(Math.max(least, 1), most);
            if (most > 1 && isConsecutive) pattern = pattern.consecutive();
            if (least == 0) pattern = pattern.optional();
            String json = String.format("{\"letters\":\"%s\",\"is_next\":%b,\"times\":[%d,%d],\"is_consecutive\":%b",
                    letters, isNext, least, most, isConsecutive);
            if (unlike != null) json += ",\"unlike\":\"" + unlike + "\"";
            followsAbsence = least > 0 && random.nextInt(5) == 0;
            if (followsAbsence) {
                String absent = pick(random, List.of("a", "b", "c"));
                boolean isNotNext = random.nextBoolean();
                pattern = (isNotNext ? pattern.notNext("not" + name) : pattern.notFollowedBy("not" + name))
                        .where(new Letters(absent, null));
                json += String.format(",\"%s\":\"%s\"", isNotNext ? "not_next" : "not_followed_by", absent);
            }
            steps.add(json + "}");
        }
        var records = new ArrayList<Tuple3<Integer, Long, Character>>();
        long time = 0;
        for (int number = 0, all = 6 + random.nextInt(7); number < all; number++) {
            records.add(Tuple3.of(number, time += random.nextInt(4), pick(random, List.of('a', 'b', 'c'))));
        }
        String json = String.format("\"steps\":[%s],\"within\":%d,\"skip\":[\"%s\",\"%s\"],\"records\":[%s]",
                String.join(",", steps), within, skip, target,
                records.stream().map(it -> "[" + it.f1 + ",\"" + it.f2 + "\"]").collect(Collectors.joining(",")));
        return new Scenario(json, pattern.within(Duration.ofMillis(within)), records,
                new ConcurrentLinkedQueue<>(), new ConcurrentLinkedQueue<>());
    }

    public static void main(String[] args) throws Exception {
        var random = new Random(1);
        while (ALL.size() < Integer.parseInt(args[0])) {
            Scenario next = make(random);
            // Flink refuses to skip after a pattern that can match nothing.
            if (!NFACompiler.canProduceEmptyMatches(next.pattern)) ALL.add(next);
        }
        var local = new HashMap<String, String>();
        for (String key : List.of("rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host")) {
            local.put(key, "127.0.0.1");
        }
        for (int first = 0; first < ALL.size(); first += 50) {
            var env = StreamExecutionEnvironment.createLocalEnvironment(1, Configuration.fromMap(local));
            for (int number = first; number < Math.min(first + 50, ALL.size()); number++) {
                var records = env.fromData(ALL.get(number).records).assignTimestampsAndWatermarks(
                        WatermarkStrategy.<Tuple3<Integer, Long, Character>>noWatermarks()
                                .withTimestampAssigner((it, old) -> it.f1));
                CEP.pattern(records, ALL.get(number).pattern).inEventTime().process(new Keep(number));
            }
            env.execute();
        }
        for (Scenario it : ALL) {
            System.out.printf("{%s,\"matches\":[%s],\"timeouts\":[%s]}%n", it.json,
                    String.join(",", it.matches.stream().sorted().toList()),
                    String.join(",", it.timeouts.stream().sorted().toList()));
        }
    }
}
