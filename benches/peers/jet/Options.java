/** The options of a run. Only the latency job has keys, and a warm-up in records. */
record Options(long records, int workers, long seed, long warmUp, long keys)
        implements java.io.Serializable {
    /** Reads the arguments from {@code first} on, or prints the usage and exits. */
    static Options parse(String[] args, int first, String usage) {
        long records = -1;
        long seed = 1;
        long warmUp = 0;
        long keys = 0;
        int workers = 0;
        for (int i = first; i + 1 < args.length; i += 2) {
            switch (args[i]) {
                case "--records" -> records = Long.parseLong(args[i + 1]);
                case "--workers" -> workers = Integer.parseInt(args[i + 1]);
                case "--seed" -> seed = Long.parseUnsignedLong(args[i + 1]);
                case "--warm-up" -> warmUp = Long.parseLong(args[i + 1]);
                case "--keys" -> keys = Long.parseLong(args[i + 1]);
                default -> throw new IllegalArgumentException("unknown option " + args[i]);
            }
        }
        if ((args.length - first) % 2 != 0 || records < 0 || workers < 1) {
            System.err.println("usage: " + usage);
            System.exit(2);
        }
        return new Options(records, workers, seed, warmUp, keys);
    }
}
