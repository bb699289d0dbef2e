image:
  repository: taxoroute # Build the Dockerfile and push it to your own registry.
  tag: "" # The chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: []

kafka:
  # KEDA connects from a namespace of its own, so with it give full names: kafka.events.svc:9092
  bootstrapServers: kafka:9092
  # librdkafka properties, such as  security.protocol: SASL_SSL
  properties: {}
  # Properties whose values are in Secrets, such as  sasl.password: {name: taxoroute, key: password}
  # Workers read them only at start.
  secrets: {}

# For Avro, Protobuf and JSON Schema. Only routers, jobs and the console decode and get it.
schemaRegistry:
  url: ""
  username: ""
  # What is in Secrets, such as  password: {name: registry, key: password}
  # The others are username, token, ssl-ca, ssl-certificate, ssl-key and ssl-key-password.
  secrets: {}
  # What a 403 for one schema leads to: stall, which is the default, or dead_letter.
  forbidden: ""

# The worker's settings by their flags' names, such as  outputs-topic: predictions
# outputs-topic and labels-topic take several names, with commas between them.
# On an IPv6 cluster, the probes need  http-host: "::"
settings:
  app-id: taxoroute
  label-horizon: 30d
  label-wait: 1d

# The first policy's text:  --set-file policy=policy.yaml
# It is published only where there is none yet, so an upgrade never undoes a later one.
policy: ""
# Of each topic that is created. The ledger's count is fixed for life, and caps the scorers.
partitions: 6
# While that is 6, over 20 department topics get fewer each. This gives them 6 all the same.
exactPartitions: false

router:
  replicas: 2
  # Where to begin a topic never read: earliest, latest or a time. If empty, a backlog is refused.
  start: ""
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 512Mi}

scorer:
  replicas: 1
  storage: 10Gi  # room for about 80 million decisions within the label horizon
  storageClass: ""
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 1Gi}

# Holds the error budget of a policy that says `hold`, and is idle otherwise.
# Its pace is a setting, such as  settings: {tuner-interval: 5m}
tuner:
  enabled: false
  replicas: 1 # One acts, and any other stands by.
  storage: 2Gi # the audited decisions within the label horizon
  storageClass: ""
  # Its own login, laid over kafka's. Unlike the other workers, it needs Write on the config topic.
  properties: {}
  secrets: {}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

# The web console, where people review tickets, watch routing and edit the policy.
console:
  enabled: false
  replicas: 1 # More are safe, but take turns to write. They need signIn.secrets.secret.
  storage: 10Gi # Its index, with the content of the tickets in the triage and audit topics.
  storageClass: ""
  # What to show of a ticket, such as  Subject=/subject,Text=/body  If empty, it shows all.
  fields: ""
  # Where people open it, behind a proxy of your own. The Ingress below implies one.
  url: ""
  topic: "" # Its own: <app id>.console
  labelsTopic: "" # Which of several labels topics it writes: <app id>.labels, or else the first.
  # Its own Kafka login, laid over kafka's.
  properties: {}
  secrets: {}
  # With none of these, it makes up a token at each start, and prints the link in its log.
  signIn:
    # What is in Secrets, such as  token: {name: console, key: token}
    # The others are oidc-client-secret, and secret, which signs the cookies.
    secrets: {}
    oidc:
      issuer: ""
      clientId: ""
      scopes: "" # openid profile email
      groupsClaim: "" # groups
    # For each of the provider's groups: viewer, reviewer, publisher, or departments to review.
    roles: {}
  ingress:
    enabled: false
    className: ""
    annotations: {}
    host: ""
    path: /
    tls: true
    tlsSecret: "" # Without one, the controller's own certificate is used.
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 1Gi}

# The jobs that publish: the first policy, and `tune`. They may log in as a user of their own.
publisher:
  properties: {}
  secrets: {}
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}

# Its policy counts as a person's, so it overrules a tuner. Use one or the other.
tune:
  enabled: false
  schedule: "0 3 * * 1"
  maxError: 0.05
  since: 7d
  settle: 1d
  extraArgs: []

nodeSelector: {}
tolerations: []
podAnnotations: {}
podLabels: {}

# Every pod runs as this account, the jobs too. If it is not created or named, they run as `default`.
serviceAccount:
  create: false
  name: "" # If it is created, the release's own name.
  # Of the account that is created, such as  eks.amazonaws.com/role-arn: arn:aws:iam::…
  annotations: {}
  # The token for Kubernetes' own API. Only a sidecar could need it: IRSA mounts another.
  automountToken: false

# Sidecars of every pod. They start before taxoroute and stop after it, so a job still finishes.
# They need Kubernetes 1.29.
extraContainers: []
extraVolumes: []
# These two go to taxoroute's own container, in every pod.
extraVolumeMounts: []
extraEnv: []

monitoring:
  # For the selectors of your Prometheus.
  labels: {}
  serviceMonitor: false
  # The rules and the dashboard serve every release, so turn them on in only one.
  rules: false
  dashboard: false

# Scales the routers by their lag, from router.replicas upwards.
keda:
  enabled: false
  maxReplicas: 6
  lagThreshold: 10000
  # A TriggerAuthentication of yours, if the brokers need a login.
  authentication: ""
  # For MSK's IAM login, if the brokers' names do not show the region.
  awsRegion: ""

# Topics and least-privilege users. Install into the namespace that Strimzi's operators watch.
strimzi:
  cluster: ""
  apiVersion: v1 # Before Strimzi 0.49, use v1beta2.
  topics: false
  users: false
  # The topics of departments, `routes` and overrides: `taxoroute topics create --dry-run` lists them.
  destinations: []
  # Those that get triage too, as an override's `topic` does. They keep tickets as long as triage.
  triageDestinations: []
  # The retention.ms and max.message.bytes of the topics that hold tickets, where `taxoroute doctor`
  # asks for more. 0 stands for the ledger's retention, and for 10 MiB.
  ticketRetentionMs: 0
  ticketBytes: 0
