import com.fasterxml.jackson.databind.JsonNode;
import java.util.List;

/** What the benchmark asks of a rival. Nodes are listed by place, with the root at 0. */
record Job(
    String bootstrap,
    String group,
    String state,
    String outputs,
    String labels,
    String layout,
    List<String> classes,
    boolean original,
    boolean tuned,
    String policy,
    double threshold,
    List<Node> nodes) {

  /** {@code lineage} holds the places from the department down to this node. */
  record Node(String topic, JsonNode fields, int[] lineage, int[] children) {
    String name() {
      return fields.get("node").asText();
    }
  }
}
