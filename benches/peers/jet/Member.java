import com.hazelcast.config.Config;
import com.hazelcast.config.JoinConfig;
import com.hazelcast.config.NetworkConfig;
import com.hazelcast.core.Hazelcast;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.jet.config.JobConfig;
import com.hazelcast.jet.config.ProcessingGuarantee;
import com.hazelcast.jet.core.DAG;

/** One embedded Hazelcast member that listens on loopback only and contacts nobody. */
final class Member implements AutoCloseable {
    private static final String LOOPBACK = "127.0.0.1";

    private final HazelcastInstance instance;

    Member(int threads) {
        Config config = new Config();
        config.setProperty("hazelcast.phone.home.enabled", "false");
        config.setProperty("hazelcast.socket.bind.any", "false");
        config.setProperty("hazelcast.local.localAddress", LOOPBACK);
        config.setProperty("hazelcast.discovery.enabled", "false");

        NetworkConfig network = config.getNetworkConfig();
        network.setPort(0).setPortAutoIncrement(false);
        network.getInterfaces().setEnabled(true).addInterface(LOOPBACK);
        JoinConfig join = network.getJoin();
        join.getAutoDetectionConfig().setEnabled(false);
        join.getMulticastConfig().setEnabled(false);
        join.getTcpIpConfig().setEnabled(false);

        config.getMetricsConfig().setEnabled(false);
        config.getJetConfig().setEnabled(true).setCooperativeThreadCount(threads);
        instance = Hazelcast.newHazelcastInstance(config);
    }

    /** Runs a job to its end, without snapshots or metrics. */
    void run(DAG dag) {
        run(dag, ProcessingGuarantee.NONE);
    }

    /** With a guarantee, it takes a snapshot each second. */
    void run(DAG dag, ProcessingGuarantee guarantee) {
        JobConfig config = new JobConfig().setMetricsEnabled(false);
        config.setProcessingGuarantee(guarantee).setSnapshotIntervalMillis(1_000);
        instance.getJet().newJob(dag, config).join();
    }

    @Override
    public void close() {
        instance.getLifecycleService().terminate();
    }
}
