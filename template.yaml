# scripts/make-template makes template.yaml from template-parts/.
AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Tidemark, from Kinesis to watermarked Iceberg tables and search

# The stack's name goes into the names of the bucket and the collection's policies, so it must be
# 3 to 32 lower-case letters, digits and hyphens.

Parameters:
  GlueDatabase:
    Description: The Glue database. It is the namespace of the tables in tidemark.toml.
    Type: String
    Default: support
    AllowedPattern: "[a-z0-9_]{1,200}"
  CreateGlueDatabase:
    Description: Say "false" if GlueDatabase exists already.
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
  OtherGlueDatabases:
    Description: The other namespaces in tidemark.toml, with commas between them. One that is missing is made on first use.
    Type: String
    Default: ""
    AllowedPattern: "([a-z0-9_]{1,200}(,[a-z0-9_]{1,200})*)?"
    ConstraintDescription: must be lower-case names with commas, and no spaces, between them
  ExistingStreamArn:
    Description: A Kinesis stream of this account and region to read. Empty to create one.
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:kinesis:[a-z0-9-]+:[0-9]{12}:stream/[A-Za-z0-9_.-]+)?"
    ConstraintDescription: must be the stream's ARN, and not its name
  OtherStreamArns:
    Description: Up to 4 more Kinesis streams of this account and region to read, with commas between them. To remove one, leave its place empty.
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:kinesis:[a-z0-9-]+:[0-9]{12}:stream/[A-Za-z0-9_.-]+)?(,(arn:[a-z-]+:kinesis:[a-z0-9-]+:[0-9]{12}:stream/[A-Za-z0-9_.-]+)?){0,3}"
    ConstraintDescription: must be at most 4 ARNs of streams with commas, and no spaces, between them
  ExistingBucket:
    Description: A bucket of this account and region to keep the lake in. Empty to create one.
    Type: String
    Default: ""
    AllowedPattern: "[a-z0-9.-]{0,63}"
    ConstraintDescription: must be the bucket's name, with no s3:// before it
  ExistingBucketPrefix:
    Description: The lake's folder in ExistingBucket, such as "data/tidemark". Empty for its root.
    Type: String
    Default: ""
    AllowedPattern: "([A-Za-z0-9_.=-]+(/[A-Za-z0-9_.=-]+)*)?"
    ConstraintDescription: must be folders of letters, digits and _.=-, with no / at either end
  ShardCount:
    Description: Shards of a provisioned stream, or 0 for an on-demand stream.
    Type: Number
    Default: 0
    MinValue: 0
  StreamRetentionHours:
    Description: How long the stream keeps a record. For an existing stream, say what it has.
    Type: Number
    Default: 24
    MinValue: 24
    MaxValue: 8760
  OtherStreamRetentionHours:
    Description: The shortest time for which one of OtherStreamArns keeps a record. It only sets an alarm's threshold.
    Type: Number
    Default: 24
    MinValue: 24
    MaxValue: 8760
  StartingTimestamp:
    Description: Leaves out the records that reached a stream before this time, in seconds since 1970. Empty to read them all. It cannot be changed later.
    Type: String
    Default: ""
    AllowedPattern: "([1-9][0-9]{9})?"
    ConstraintDescription: must be seconds since 1970, as `date +%s` prints them
  EnhancedFanOut:
    Description: Give the writer a read throughput of its own on each stream, which Kinesis charges for.
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
  Freshness:
    Description: The shortest freshness in tidemark.toml, rounded down to one of these. It chooses the cheapest batch window that meets it.
    Type: String
    Default: unknown
    AllowedValues: [unknown, 5s, 10s, 15s, 30s, 60s, 2m, 5m, 15m]
  BatchWindowSeconds:
    Description: How long Lambda gathers a shard's records, or -1 to go by Freshness. Keep it under half the config's freshness.
    Type: Number
    Default: -1
    MinValue: -1
    MaxValue: 300
  WriterMemoryMb:
    Description: The writer's memory. Its share of a processor grows with it, to a whole one at 1769.
    Type: Number
    Default: 512
    MinValue: 128
    MaxValue: 10240
  CommitterMemoryMb:
    Description: The committer's memory. It holds the metadata of every table.
    Type: Number
    Default: 1024
    MinValue: 128
    MaxValue: 10240
  TableWorkerMemoryMb:
    Description: The memory of each worker that commits a table, when tables are many or one is slow.
    Type: Number
    Default: 2048
    MinValue: 128
    MaxValue: 10240
  ReserveCommitterConcurrency:
    Description: Keep one unit of the account's Lambda concurrency for the committer.
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
  SearchReaderArn:
    Description: An IAM role or user that may call the search function and read the collection, which admits only those of this account. Optional.
    Type: String
    Default: ""
  SearchTarget:
    Description: The generation of OpenSearch Serverless to create a collection in, an existing domain, or "off" for no search.
    Type: String
    Default: nextgen
    AllowedValues: [nextgen, classic, domain, "off"]
  SearchMaxOcu:
    Description: The most compute units that a nextgen collection may use for indexing, and again for search. It caps the bill.
    Type: Number
    Default: 8
    AllowedValues: [2, 4, 8, 16, 32, 48, 64, 80, 96]
  SearchDomainEndpoint:
    Description: The https:// endpoint of the domain, if SearchTarget is "domain".
    Type: String
    Default: ""
    AllowedPattern: "(https://.+)?"
  SearchDomainArn:
    Description: The ARN of the domain, if SearchTarget is "domain".
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:es:.+:domain/[a-z0-9-]+)?"
  GlueCatalogId:
    Description: The id of a Glue [[catalog]] in tidemark.toml, if it has one.
    Type: String
    Default: ""
    AllowedPattern: "([0-9]{12}(:.+)?)?"
  TableBucketArn:
    Description: The S3 table bucket that holds the tables, if one does.
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:s3tables:.+:bucket/[a-z0-9-]+)?"
  CatalogPolicyArn:
    Description: An IAM policy for the functions that use tables, for whatever else their catalog needs.
    Type: String
    Default: ""
  LakeFormation:
    Description: Grant the functions access to GlueDatabase. "registered" also grants the lake's registered location.
    Type: String
    Default: "off"
    AllowedValues: ["off", grants, registered]
  DocumentsTable:
    Description: A table of the database for the loader to fill, such as "documents". Empty for no loader.
    Type: String
    Default: ""
    AllowedPattern: "[a-z0-9_]{0,200}"
  ExistingDocumentsBucket:
    Description: A bucket of this account for the loader to read. Empty to create one.
    Type: String
    Default: ""
    AllowedPattern: "[a-z0-9.-]{0,63}"
  KmsKeyArn:
    Description: A KMS key for the stream, the buckets, the collection and the functions' variables. Empty for AWS's own keys.
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/.+)?"
    ConstraintDescription: must be the ARN of a key, and not of an alias
  LogRetentionDays:
    Description: How long the functions' logs are kept.
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
  Monitoring:
    Description: '"all" is metrics, alarms and a dashboard. "alarms" leaves out the dashboard.'
    Type: String
    Default: all
    AllowedValues: [all, alarms, "off"]
  AlarmEmail:
    Description: An address to tell of alarms. Optional.
    Type: String
    Default: ""
    AllowedPattern: "([^@ ]+@[^@ ]+)?"
  AlarmTopicArn:
    Description: An SNS topic to tell of alarms. Optional.
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:sns:.+)?"
  PermissionsBoundaryArn:
    Description: An IAM policy to set as the permissions boundary of every role. Optional.
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:iam::([0-9]{12}|aws):policy/.+)?"
    ConstraintDescription: must be the policy's ARN, and not its name
  SubnetIds:
    Description: Private subnets to run the functions in, with commas between them. They need a way to AWS's services. Empty for no VPC.
    Type: String
    Default: ""
    AllowedPattern: "(subnet-[0-9a-f]+(,subnet-[0-9a-f]+){0,15})?"
    ConstraintDescription: must be at most 16 ids of subnets with commas, and no spaces, between them
  SecurityGroupIds:
    Description: The functions' security groups in SubnetIds, with commas between them.
    Type: String
    Default: ""
    AllowedPattern: "(sg-[0-9a-f]+(,sg-[0-9a-f]+){0,4})?"
    ConstraintDescription: must be at most 5 ids of security groups with commas, and no spaces, between them
  RedactionSecretArn:
    Description: A secret in Secrets Manager with a long random string, needed if tidemark.toml redacts by hash. Never change it.
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:secretsmanager:[a-z0-9-]+:[0-9]{12}:secret:[A-Za-z0-9/_+=.@-]+(:SecretString(:[^:{}]*){0,3})?)?"
    ConstraintDescription: must be the secret's ARN, and not its name or its value
  RegistrySecretArn:
    Description: A secret in Secrets Manager with USER:PASSWORD or a bearer token, if the schema_registry in tidemark.toml needs one.
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:secretsmanager:[a-z0-9-]+:[0-9]{12}:secret:[A-Za-z0-9/_+=.@-]+(:SecretString(:[^:{}]*){0,3})?)?"
    ConstraintDescription: must be the secret's ARN, and not its name or its value
  CatalogSecretArn:
    Description: A secret in Secrets Manager with a REST catalog's OAuth2 client secret, or its bearer token.
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:secretsmanager:[a-z0-9-]+:[0-9]{12}:secret:[A-Za-z0-9/_+=.@-]+(:SecretString(:[^:{}]*){0,3})?)?"
    ConstraintDescription: must be the secret's ARN, and not its name or its value
  # `sam deploy --guided` takes no empty answer for a hidden parameter, hence "no-secret".
  RedactionSecret:
    Description: The secret itself, in place of RedactionSecretArn. Empty or "no-secret" for none.
    Type: String
    Default: ""
    NoEcho: true
  RegistrySecret:
    Description: The secret itself, in place of RegistrySecretArn. Empty or "no-secret" for none.
    Type: String
    Default: ""
    NoEcho: true
  CatalogSecret:
    Description: The secret itself, in place of CatalogSecretArn. Empty or "no-secret" for none.
    Type: String
    Default: ""
    NoEcho: true

Rules:
  DomainIsNamed:
    RuleCondition: !Equals [!Ref SearchTarget, domain]
    Assertions:
      - Assert: !And
          - !Not [!Equals [!Ref SearchDomainEndpoint, ""]]
          - !Not [!Equals [!Ref SearchDomainArn, ""]]
        AssertDescription: SearchTarget "domain" needs SearchDomainEndpoint and SearchDomainArn.
  PrefixHasABucket:
    RuleCondition: !Equals [!Ref ExistingBucket, ""]
    Assertions:
      - Assert: !Equals [!Ref ExistingBucketPrefix, ""]
        AssertDescription: ExistingBucketPrefix needs ExistingBucket.
  AlarmsCanBeSent:
    RuleCondition: !Equals [!Ref Monitoring, "off"]
    Assertions:
      - Assert: !And
          - !Equals [!Ref AlarmEmail, ""]
          - !Equals [!Ref AlarmTopicArn, ""]
        AssertDescription: Monitoring "off" has no alarms for AlarmEmail or AlarmTopicArn.
  SubnetsHaveGroups:
    RuleCondition: !Not [!Equals [!Ref SubnetIds, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref SecurityGroupIds, ""]]
        AssertDescription: SubnetIds needs SecurityGroupIds.
  GroupsHaveSubnets:
    RuleCondition: !Equals [!Ref SubnetIds, ""]
    Assertions:
      - Assert: !Equals [!Ref SecurityGroupIds, ""]
        AssertDescription: SecurityGroupIds needs SubnetIds.
  RedactionSecretIsGivenOnce:
    RuleCondition: !Not [!Equals [!Ref RedactionSecretArn, ""]]
    Assertions:
      - Assert: !Or [!Equals [!Ref RedactionSecret, ""], !Equals [!Ref RedactionSecret, no-secret]]
        AssertDescription: With RedactionSecretArn, set RedactionSecret=no-secret.
  RegistrySecretIsGivenOnce:
    RuleCondition: !Not [!Equals [!Ref RegistrySecretArn, ""]]
    Assertions:
      - Assert: !Or [!Equals [!Ref RegistrySecret, ""], !Equals [!Ref RegistrySecret, no-secret]]
        AssertDescription: With RegistrySecretArn, set RegistrySecret=no-secret.
  CatalogSecretIsGivenOnce:
    RuleCondition: !Not [!Equals [!Ref CatalogSecretArn, ""]]
    Assertions:
      - Assert: !Or [!Equals [!Ref CatalogSecret, ""], !Equals [!Ref CatalogSecret, no-secret]]
        AssertDescription: With CatalogSecretArn, set CatalogSecret=no-secret.

Mappings:
  # From 60s on, two batches fill the time to a commit. A shorter target needs more of it for the commit.
  ByFreshness:
    unknown: {Window: 10}
    5s: {Window: 1}
    10s: {Window: 2}
    15s: {Window: 4}
    30s: {Window: 10}
    60s: {Window: 25}
    2m: {Window: 50}
    5m: {Window: 130}
    15m: {Window: 300}

Conditions:
  CreatesStream: !Equals [!Ref ExistingStreamArn, ""]
  # Select fails past the end of a list, hence the commas.
  HasOtherStream1: !And [!Not [!Equals [!Ref OtherStreamArns, ""]], !Not [!Equals [!Select [0, !Split [",", !Join ["", [!Ref OtherStreamArns, ",,,"]]]], ""]]]
  HasOtherStream2: !And [!Not [!Equals [!Ref OtherStreamArns, ""]], !Not [!Equals [!Select [1, !Split [",", !Join ["", [!Ref OtherStreamArns, ",,,"]]]], ""]]]
  HasOtherStream3: !And [!Not [!Equals [!Ref OtherStreamArns, ""]], !Not [!Equals [!Select [2, !Split [",", !Join ["", [!Ref OtherStreamArns, ",,,"]]]], ""]]]
  HasOtherStream4: !And [!Not [!Equals [!Ref OtherStreamArns, ""]], !Not [!Equals [!Select [3, !Split [",", !Join ["", [!Ref OtherStreamArns, ",,,"]]]], ""]]]
  HasOtherStreams: !Or [!Condition HasOtherStream1, !Condition HasOtherStream2, !Condition HasOtherStream3, !Condition HasOtherStream4]
  HasStartingTimestamp: !Not [!Equals [!Ref StartingTimestamp, ""]]
  FansOut: !Equals [!Ref EnhancedFanOut, "true"]
  FansOutOtherStream1: !And [!Condition FansOut, !Condition HasOtherStream1]
  FansOutOtherStream2: !And [!Condition FansOut, !Condition HasOtherStream2]
  FansOutOtherStream3: !And [!Condition FansOut, !Condition HasOtherStream3]
  FansOutOtherStream4: !And [!Condition FansOut, !Condition HasOtherStream4]
  HasRedactionSecretArn: !Not [!Equals [!Ref RedactionSecretArn, ""]]
  HasRedactionSecret: !Not [!Equals [!Ref RedactionSecret, no-secret]]
  HasRegistrySecretArn: !Not [!Equals [!Ref RegistrySecretArn, ""]]
  HasRegistrySecret: !Not [!Equals [!Ref RegistrySecret, no-secret]]
  HasCatalogSecretArn: !Not [!Equals [!Ref CatalogSecretArn, ""]]
  HasCatalogSecret: !Not [!Equals [!Ref CatalogSecret, no-secret]]
  LacksRedactionSecret: !And [!Not [!Condition HasRedactionSecretArn], !Or [!Not [!Condition HasRedactionSecret], !Equals [!Ref RedactionSecret, ""]]]
  LacksCatalogSecret: !And [!Not [!Condition HasCatalogSecretArn], !Or [!Not [!Condition HasCatalogSecret], !Equals [!Ref CatalogSecret, ""]]]
  HasVpc: !And [!Not [!Equals [!Ref SubnetIds, ""]], !Not [!Equals [!Ref SecurityGroupIds, ""]]]
  HasPermissionsBoundary: !Not [!Equals [!Ref PermissionsBoundaryArn, ""]]
  CreatesBucket: !Equals [!Ref ExistingBucket, ""]
  HasExistingBucket: !Not [!Condition CreatesBucket]
  HasLakePrefix: !Not [!Equals [!Ref ExistingBucketPrefix, ""]]
  CreatesDatabase: !Equals [!Ref CreateGlueDatabase, "true"]
  HasOtherDatabases: !Not [!Equals [!Ref OtherGlueDatabases, ""]]
  HasKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  HasGlueCatalogId: !Not [!Equals [!Ref GlueCatalogId, ""]]
  HasTableBucket: !Not [!Equals [!Ref TableBucketArn, ""]]
  HasCatalogPolicy: !Not [!Equals [!Ref CatalogPolicyArn, ""]]
  UsesLakeFormation: !Not [!Equals [!Ref LakeFormation, "off"]]
  HasRegisteredLake: !Equals [!Ref LakeFormation, registered]
  IsOnDemand: !Equals [!Ref ShardCount, "0"]
  ReservesCommitter: !Equals [!Ref ReserveCommitterConcurrency, "true"]
  HasSearch: !Not [!Equals [!Ref SearchTarget, "off"]]
  HasSearchReader: !And [!Condition HasSearch, !Not [!Equals [!Ref SearchReaderArn, ""]]]
  NotifiesIndexer: !And [!Condition HasSearch, !Condition CreatesBucket]
  RoutesToIndexer: !And [!Condition HasSearch, !Condition HasExistingBucket]
  IsNextGen: !Equals [!Ref SearchTarget, nextgen]
  HasCollection: !Or [!Condition IsNextGen, !Equals [!Ref SearchTarget, classic]]
  ChoosesBatchWindow: !Equals [!Ref BatchWindowSeconds, "-1"]
  HasNoBatchWindow: !Equals [!Ref BatchWindowSeconds, "0"]
  HasLoader: !Not [!Equals [!Ref DocumentsTable, ""]]
  CreatesDocumentsBucket: !And [!Condition HasLoader, !Equals [!Ref ExistingDocumentsBucket, ""]]
  GrantsLoader: !And [!Condition HasLoader, !Condition UsesLakeFormation]
  GrantsLoaderLocation: !And [!Condition HasLoader, !Condition HasRegisteredLake]
  GrantsIndexer: !And [!Condition HasSearch, !Condition UsesLakeFormation]
  HasAlarms: !Not [!Equals [!Ref Monitoring, "off"]]
  HasDashboard: !Equals [!Ref Monitoring, all]
  HasIndexAlarm: !And [!Condition HasAlarms, !Condition HasSearch]
  HasLoaderAlarm: !And [!Condition HasAlarms, !Condition HasLoader]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    # x86_64 or arm64. The Makefile reads this line. A parameter would be chosen only after the build.
    Architectures: [x86_64]
    Layers: [!Ref ConfigLayer]
    KmsKeyArn: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
    VpcConfig: !If
      - HasVpc
      - SubnetIds: !Split [",", !Ref SubnetIds]
        SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]
      - !Ref AWS::NoValue
    LoggingConfig:
      LogGroup: !Ref Logs
    Environment:
      Variables:
        TIDEMARK_CATALOG_SECRET: !If [HasCatalogSecretArn, !Sub "{{resolve:secretsmanager:${CatalogSecretArn}}}", !If [HasCatalogSecret, !Ref CatalogSecret, ""]]
        TIDEMARK_CONFIG: /opt/tidemark.toml
        TIDEMARK_LAKE: !Sub s3://${LakePath.Value}
        TIDEMARK_STACK: !If [HasAlarms, !Ref AWS::StackName, ""]

Resources:
  # Stream and lake

  Stream:
    Type: AWS::Kinesis::Stream
    Condition: CreatesStream
    DeletionPolicy: Delete
    UpdateReplacePolicy: Retain
    Properties:
      StreamModeDetails:
        StreamMode: !If [IsOnDemand, ON_DEMAND, PROVISIONED]
      ShardCount: !If [IsOnDemand, !Ref AWS::NoValue, !Ref ShardCount]
      RetentionPeriodHours: !Ref StreamRetentionHours
      StreamEncryption:
        EncryptionType: KMS
        KeyId: !If [HasKey, !Ref KmsKeyArn, alias/aws/kinesis]

  # A template has no variables, so four parameters stand in. Nothing reads them from Parameter Store.
  StreamArns:
    Type: AWS::SSM::Parameter
    Properties:
      Type: String
      Value: !Join
        - " "
        - - !If [CreatesStream, !GetAtt Stream.Arn, !Ref ExistingStreamArn]
          - !If [HasOtherStream1, !Select [0, !Split [",", !Sub "${OtherStreamArns},,,"]], !Ref AWS::NoValue]
          - !If [HasOtherStream2, !Select [1, !Split [",", !Sub "${OtherStreamArns},,,"]], !Ref AWS::NoValue]
          - !If [HasOtherStream3, !Select [2, !Split [",", !Sub "${OtherStreamArns},,,"]], !Ref AWS::NoValue]
          - !If [HasOtherStream4, !Select [3, !Split [",", !Sub "${OtherStreamArns},,,"]], !Ref AWS::NoValue]
  # These two go by name: the bucket refers to functions, so those cannot refer to the bucket.
  LakeBucket:
    Type: AWS::SSM::Parameter
    Properties:
      Type: String
      Value: !If [CreatesBucket, !Sub "${AWS::StackName}-${AWS::AccountId}-${AWS::Region}", !Ref ExistingBucket]

  LakePath:
    Type: AWS::SSM::Parameter
    Properties:
      Type: String
      Value: !If [HasLakePrefix, !Sub "${ExistingBucket}/${ExistingBucketPrefix}", !GetAtt LakeBucket.Value]

  Bucket:
    Type: AWS::S3::Bucket
    Condition: CreatesBucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Metadata:
      # S3 tests these permissions. DependsOn cannot name a resource that may not exist.
      WaitsFor:
        - !Ref ViewsNoticePermission
        - !If [NotifiesIndexer, !Ref IndexerNoticePermission, none]
    Properties:
      BucketName: !Sub ${AWS::StackName}-${AWS::AccountId}-${AWS::Region}
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - !If
            - HasKey
            - BucketKeyEnabled: true
              ServerSideEncryptionByDefault: {SSEAlgorithm: "aws:kms", KMSMasterKeyID: !Ref KmsKeyArn}
            - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      NotificationConfiguration:
        LambdaConfigurations:
          - Event: s3:ObjectCreated:*
            Function: !GetAtt Views.Arn
            Filter:
              S3Key:
                Rules: [{Name: prefix, Value: view-notices/}]
          - !If
            - HasSearch
            - Event: s3:ObjectCreated:*
              Function: !GetAtt Indexer.Arn
              Filter:
                S3Key:
                  Rules: [{Name: prefix, Value: notices/}]
            - !Ref AWS::NoValue

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Condition: CreatesBucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition:
              Bool: {aws:SecureTransport: "false"}

  Database:
    Type: AWS::Glue::Database
    Condition: CreatesDatabase
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      CatalogId: !Ref AWS::AccountId
      DatabaseInput:
        Name: !Ref GlueDatabase

  # Join takes only plain text between the names, hence the wildcards. Every call also needs the
  # catalog, which ties it to this account and region.
  GlueArns:
    Type: AWS::SSM::Parameter
    Properties:
      Type: String
      Value: !Sub
        - >-
          arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:catalog
          arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:database/${GlueDatabase}
          arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${GlueDatabase}/*${Others}
        - Others: !If
            - HasOtherDatabases
            - !Sub
              - " arn:*:glue:*:*:database/${Databases} arn:*:glue:*:*:table/${Tables}/*"
              - Databases: !Join [" arn:*:glue:*:*:database/", !Split [",", !Ref OtherGlueDatabases]]
                Tables: !Join ["/* arn:*:glue:*:*:table/", !Split [",", !Ref OtherGlueDatabases]]
            - ""

  # For every function

  # CloudFormation names it, so it cannot clash with a group that Lambda has made by itself.
  Logs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  FunctionPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [logs:CreateLogStream, logs:PutLogEvents]
            Resource: !GetAtt Logs.Arn
          - !If
            - HasKey
            - Effect: Allow
              Action: [kms:Decrypt, kms:GenerateDataKey]
              Resource: !Ref KmsKeyArn
              Condition:
                StringEquals:
                  kms:ViaService:
                    - !Sub kinesis.${AWS::Region}.amazonaws.com
                    - !Sub s3.${AWS::Region}.amazonaws.com
            - !Ref AWS::NoValue
          # Lambda makes the network interfaces with the function's role, and asks for them on "*".
          - !If
            - HasVpc
            - Effect: Allow
              Action:
                - ec2:AssignPrivateIpAddresses
                - ec2:CreateNetworkInterface
                - ec2:DeleteNetworkInterface
                - ec2:DescribeNetworkInterfaces
                - ec2:DescribeSubnets
                - ec2:UnassignPrivateIpAddresses
              Resource: "*"
            - !Ref AWS::NoValue

  # Config

  # A layer, so that a change of config leaves the functions' code as it is.
  ConfigLayer:
    Type: AWS::Serverless::LayerVersion
    Metadata:
      BuildMethod: makefile
    Properties:
      LayerName: !Sub ${AWS::StackName}-config
      Description: tidemark.toml and its schema files
      RetentionPolicy: Delete
      ContentUri: .

  # The other functions depend on this, so they never get a config that it has refused.
  ConfigCheck:
    Type: Custom::ConfigCheck
    Properties:
      ServiceToken: !GetAtt Checker.Arn
      ServiceTimeout: 300
      GlueDatabases: !If [HasCatalogPolicy, !Ref AWS::NoValue, !Sub "${GlueDatabase},${OtherGlueDatabases}"]
      StreamArns: !GetAtt StreamArns.Value
      BatchWindowSeconds: !If [ChoosesBatchWindow, !FindInMap [ByFreshness, !Ref Freshness, Window], !Ref BatchWindowSeconds]
      SearchTarget: !Ref SearchTarget
      DocumentsTable: !If [HasLoader, !Sub "${GlueDatabase}.${DocumentsTable}", !Ref AWS::NoValue]
      # The check runs again only when a property changes.
      RunsAgainFor:
        - !Ref ConfigLayer
        - release 0.1.0
        - !Ref SubnetIds
        - !Ref SecurityGroupIds
        - !If [LacksRedactionSecret, without, with]
        - !If [LacksCatalogSecret, without, with]
  Checker:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: makefile
    Properties:
      Description: Fails a deployment whose config the other functions could not run
      CodeUri: .
      MemorySize: 1024
      Timeout: 60
      Role: !GetAtt CheckerRole.Arn
      Environment:
        Variables:
          # It need only know whether there is one.
          TIDEMARK_REDACT_SECRET: !If [LacksRedactionSecret, "", not-the-real-secret]

  CheckerRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasPermissionsBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [!Ref FunctionPolicy]

  # Writer

  # Not the lake's bucket: Lambda wants leave to write anywhere in its destination.
  AbandonedBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - !If
            - HasKey
            - BucketKeyEnabled: true
              ServerSideEncryptionByDefault: {SSEAlgorithm: "aws:kms", KMSMasterKeyID: !Ref KmsKeyArn}
            - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true

  AbandonedBucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref AbandonedBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt AbandonedBucket.Arn, !Sub "${AbandonedBucket.Arn}/*"]
            Condition:
              Bool: {aws:SecureTransport: "false"}

  Writer:
    Type: AWS::Serverless::Function
    DependsOn: ConfigCheck
    Metadata:
      BuildMethod: makefile
    Properties:
      Description: Turns Kinesis batches into Parquet files and receipts
      CodeUri: .
      MemorySize: !Ref WriterMemoryMb
      Timeout: 120
      Role: !GetAtt WriterRole.Arn
      Environment:
        Variables:
          TIDEMARK_DOORBELL_URL: !Ref Doorbell
          TIDEMARK_REDACT_SECRET: !If [HasRedactionSecretArn, !Sub "{{resolve:secretsmanager:${RedactionSecretArn}}}", !If [HasRedactionSecret, !Ref RedactionSecret, ""]]
          TIDEMARK_REGISTRY_SECRET: !If [HasRegistrySecretArn, !Sub "{{resolve:secretsmanager:${RegistrySecretArn}}}", !If [HasRegistrySecret, !Ref RegistrySecret, ""]]

  # Exactly-once needs every record of a shard, in order, until it succeeds.
  #
  # A new mapping must not start after the point that the writer has reached, or the records between
  # are lost unseen. So there is no LATEST. And fan-out only disables a stream's plain mapping:
  # Lambda refuses a second one, which fails any update that changes StartingTimestamp.
  WriterRecords:
    Type: AWS::Lambda::EventSourceMapping
    Metadata:
      WaitsFor: !If [CreatesBucket, !Ref Bucket, !Ref ExistingBucket]
    Properties:
      EventSourceArn: !If [CreatesStream, !GetAtt Stream.Arn, !Ref ExistingStreamArn]
      Enabled: !If [FansOut, false, true]
      FunctionName: !Ref Writer
      StartingPosition: !If [HasStartingTimestamp, AT_TIMESTAMP, TRIM_HORIZON]
      StartingPositionTimestamp: !If [HasStartingTimestamp, !Ref StartingTimestamp, !Ref AWS::NoValue]
      BatchSize: 10000
      MaximumBatchingWindowInSeconds: !If [ChoosesBatchWindow, !FindInMap [ByFreshness, !Ref Freshness, Window], !Ref BatchWindowSeconds]
      ParallelizationFactor: 1
      MaximumRetryAttempts: -1
      MaximumRecordAgeInSeconds: -1
      BisectBatchOnFunctionError: false
      DestinationConfig: {OnFailure: {Destination: !GetAtt AbandonedBucket.Arn}}

  WriterConsumer:
    Type: AWS::Kinesis::StreamConsumer
    Condition: FansOut
    Properties:
      ConsumerName: !Ref AWS::StackName
      StreamARN: !If [CreatesStream, !GetAtt Stream.Arn, !Ref ExistingStreamArn]

  WriterFanOut:
    Type: AWS::Lambda::EventSourceMapping
    Condition: FansOut
    DependsOn: WriterRecords
    Properties:
      EventSourceArn: !Ref WriterConsumer
      FunctionName: !Ref Writer
      StartingPosition: !If [HasStartingTimestamp, AT_TIMESTAMP, TRIM_HORIZON]
      StartingPositionTimestamp: !If [HasStartingTimestamp, !Ref StartingTimestamp, !Ref AWS::NoValue]
      BatchSize: 10000
      MaximumBatchingWindowInSeconds: !If [ChoosesBatchWindow, !FindInMap [ByFreshness, !Ref Freshness, Window], !Ref BatchWindowSeconds]
      ParallelizationFactor: 1
      MaximumRetryAttempts: -1
      MaximumRecordAgeInSeconds: -1
      BisectBatchOnFunctionError: false
      DestinationConfig: {OnFailure: {Destination: !GetAtt AbandonedBucket.Arn}}

  OtherStream1Records:
    Type: AWS::Lambda::EventSourceMapping
    Condition: HasOtherStream1
    Metadata:
      WaitsFor: !If [CreatesBucket, !Ref Bucket, !Ref ExistingBucket]
    Properties:
      EventSourceArn: !Select [0, !Split [",", !Sub "${OtherStreamArns},,,"]]
      Enabled: !If [FansOut, false, true]
      FunctionName: !Ref Writer
      StartingPosition: !If [HasStartingTimestamp, AT_TIMESTAMP, TRIM_HORIZON]
      StartingPositionTimestamp: !If [HasStartingTimestamp, !Ref StartingTimestamp, !Ref AWS::NoValue]
      BatchSize: 10000
      MaximumBatchingWindowInSeconds: !If [ChoosesBatchWindow, !FindInMap [ByFreshness, !Ref Freshness, Window], !Ref BatchWindowSeconds]
      ParallelizationFactor: 1
      MaximumRetryAttempts: -1
      MaximumRecordAgeInSeconds: -1
      BisectBatchOnFunctionError: false
      DestinationConfig: {OnFailure: {Destination: !GetAtt AbandonedBucket.Arn}}

  OtherStream1Consumer:
    Type: AWS::Kinesis::StreamConsumer
    Condition: FansOutOtherStream1
    Properties:
      ConsumerName: !Ref AWS::StackName
      StreamARN: !Select [0, !Split [",", !Sub "${OtherStreamArns},,,"]]

  OtherStream1FanOut:
    Type: AWS::Lambda::EventSourceMapping
    Condition: FansOutOtherStream1
    DependsOn: OtherStream1Records
    Properties:
      EventSourceArn: !Ref OtherStream1Consumer
      FunctionName: !Ref Writer
      StartingPosition: !If [HasStartingTimestamp, AT_TIMESTAMP, TRIM_HORIZON]
      StartingPositionTimestamp: !If [HasStartingTimestamp, !Ref StartingTimestamp, !Ref AWS::NoValue]
      BatchSize: 10000
      MaximumBatchingWindowInSeconds: !If [ChoosesBatchWindow, !FindInMap [ByFreshness, !Ref Freshness, Window], !Ref BatchWindowSeconds]
      ParallelizationFactor: 1
      MaximumRetryAttempts: -1
      MaximumRecordAgeInSeconds: -1
      BisectBatchOnFunctionError: false
      DestinationConfig: {OnFailure: {Destination: !GetAtt AbandonedBucket.Arn}}

  OtherStream2Records:
    Type: AWS::Lambda::EventSourceMapping
    Condition: HasOtherStream2
    Metadata:
      WaitsFor: !If [CreatesBucket, !Ref Bucket, !Ref ExistingBucket]
    Properties:
      EventSourceArn: !Select [1, !Split [",", !Sub "${OtherStreamArns},,,"]]
      Enabled: !If [FansOut, false, true]
      FunctionName: !Ref Writer
      StartingPosition: !If [HasStartingTimestamp, AT_TIMESTAMP, TRIM_HORIZON]
      StartingPositionTimestamp: !If [HasStartingTimestamp, !Ref StartingTimestamp, !Ref AWS::NoValue]
      BatchSize: 10000
      MaximumBatchingWindowInSeconds: !If [ChoosesBatchWindow, !FindInMap [ByFreshness, !Ref Freshness, Window], !Ref BatchWindowSeconds]
      ParallelizationFactor: 1
      MaximumRetryAttempts: -1
      MaximumRecordAgeInSeconds: -1
      BisectBatchOnFunctionError: false
      DestinationConfig: {OnFailure: {Destination: !GetAtt AbandonedBucket.Arn}}

  OtherStream2Consumer:
    Type: AWS::Kinesis::StreamConsumer
    Condition: FansOutOtherStream2
    Properties:
      ConsumerName: !Ref AWS::StackName
      StreamARN: !Select [1, !Split [",", !Sub "${OtherStreamArns},,,"]]

  OtherStream2FanOut:
    Type: AWS::Lambda::EventSourceMapping
    Condition: FansOutOtherStream2
    DependsOn: OtherStream2Records
    Properties:
      EventSourceArn: !Ref OtherStream2Consumer
      FunctionName: !Ref Writer
      StartingPosition: !If [HasStartingTimestamp, AT_TIMESTAMP, TRIM_HORIZON]
      StartingPositionTimestamp: !If [HasStartingTimestamp, !Ref StartingTimestamp, !Ref AWS::NoValue]
      BatchSize: 10000
      MaximumBatchingWindowInSeconds: !If [ChoosesBatchWindow, !FindInMap [ByFreshness, !Ref Freshness, Window], !Ref BatchWindowSeconds]
      ParallelizationFactor: 1
      MaximumRetryAttempts: -1
      MaximumRecordAgeInSeconds: -1
      BisectBatchOnFunctionError: false
      DestinationConfig: {OnFailure: {Destination: !GetAtt AbandonedBucket.Arn}}

  OtherStream3Records:
    Type: AWS::Lambda::EventSourceMapping
    Condition: HasOtherStream3
    Metadata:
      WaitsFor: !If [CreatesBucket, !Ref Bucket, !Ref ExistingBucket]
    Properties:
      EventSourceArn: !Select [2, !Split [",", !Sub "${OtherStreamArns},,,"]]
      Enabled: !If [FansOut, false, true]
      FunctionName: !Ref Writer
      StartingPosition: !If [HasStartingTimestamp, AT_TIMESTAMP, TRIM_HORIZON]
      StartingPositionTimestamp: !If [HasStartingTimestamp, !Ref StartingTimestamp, !Ref AWS::NoValue]
      BatchSize: 10000
      MaximumBatchingWindowInSeconds: !If [ChoosesBatchWindow, !FindInMap [ByFreshness, !Ref Freshness, Window], !Ref BatchWindowSeconds]
      ParallelizationFactor: 1
      MaximumRetryAttempts: -1
      MaximumRecordAgeInSeconds: -1
      BisectBatchOnFunctionError: false
      DestinationConfig: {OnFailure: {Destination: !GetAtt AbandonedBucket.Arn}}

  OtherStream3Consumer:
    Type: AWS::Kinesis::StreamConsumer
    Condition: FansOutOtherStream3
    Properties:
      ConsumerName: !Ref AWS::StackName
      StreamARN: !Select [2, !Split [",", !Sub "${OtherStreamArns},,,"]]

  OtherStream3FanOut:
    Type: AWS::Lambda::EventSourceMapping
    Condition: FansOutOtherStream3
    DependsOn: OtherStream3Records
    Properties:
      EventSourceArn: !Ref OtherStream3Consumer
      FunctionName: !Ref Writer
      StartingPosition: !If [HasStartingTimestamp, AT_TIMESTAMP, TRIM_HORIZON]
      StartingPositionTimestamp: !If [HasStartingTimestamp, !Ref StartingTimestamp, !Ref AWS::NoValue]
      BatchSize: 10000
      MaximumBatchingWindowInSeconds: !If [ChoosesBatchWindow, !FindInMap [ByFreshness, !Ref Freshness, Window], !Ref BatchWindowSeconds]
      ParallelizationFactor: 1
      MaximumRetryAttempts: -1
      MaximumRecordAgeInSeconds: -1
      BisectBatchOnFunctionError: false
      DestinationConfig: {OnFailure: {Destination: !GetAtt AbandonedBucket.Arn}}

  OtherStream4Records:
    Type: AWS::Lambda::EventSourceMapping
    Condition: HasOtherStream4
    Metadata:
      WaitsFor: !If [CreatesBucket, !Ref Bucket, !Ref ExistingBucket]
    Properties:
      EventSourceArn: !Select [3, !Split [",", !Sub "${OtherStreamArns},,,"]]
      Enabled: !If [FansOut, false, true]
      FunctionName: !Ref Writer
      StartingPosition: !If [HasStartingTimestamp, AT_TIMESTAMP, TRIM_HORIZON]
      StartingPositionTimestamp: !If [HasStartingTimestamp, !Ref StartingTimestamp, !Ref AWS::NoValue]
      BatchSize: 10000
      MaximumBatchingWindowInSeconds: !If [ChoosesBatchWindow, !FindInMap [ByFreshness, !Ref Freshness, Window], !Ref BatchWindowSeconds]
      ParallelizationFactor: 1
      MaximumRetryAttempts: -1
      MaximumRecordAgeInSeconds: -1
      BisectBatchOnFunctionError: false
      DestinationConfig: {OnFailure: {Destination: !GetAtt AbandonedBucket.Arn}}

  OtherStream4Consumer:
    Type: AWS::Kinesis::StreamConsumer
    Condition: FansOutOtherStream4
    Properties:
      ConsumerName: !Ref AWS::StackName
      StreamARN: !Select [3, !Split [",", !Sub "${OtherStreamArns},,,"]]

  OtherStream4FanOut:
    Type: AWS::Lambda::EventSourceMapping
    Condition: FansOutOtherStream4
    DependsOn: OtherStream4Records
    Properties:
      EventSourceArn: !Ref OtherStream4Consumer
      FunctionName: !Ref Writer
      StartingPosition: !If [HasStartingTimestamp, AT_TIMESTAMP, TRIM_HORIZON]
      StartingPositionTimestamp: !If [HasStartingTimestamp, !Ref StartingTimestamp, !Ref AWS::NoValue]
      BatchSize: 10000
      MaximumBatchingWindowInSeconds: !If [ChoosesBatchWindow, !FindInMap [ByFreshness, !Ref Freshness, Window], !Ref BatchWindowSeconds]
      ParallelizationFactor: 1
      MaximumRetryAttempts: -1
      MaximumRecordAgeInSeconds: -1
      BisectBatchOnFunctionError: false
      DestinationConfig: {OnFailure: {Destination: !GetAtt AbandonedBucket.Arn}}

  WriterRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasPermissionsBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns:
        - !Ref FunctionPolicy
        - !If [HasCatalogPolicy, !Ref CatalogPolicyArn, !Ref AWS::NoValue]
      Policies:
        - PolicyName: writer
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - kinesis:DescribeStream
                  - kinesis:DescribeStreamSummary
                  - kinesis:GetRecords
                  - kinesis:GetShardIterator
                  - kinesis:ListShards
                Resource: !Split [" ", !GetAtt StreamArns.Value]
              # Lambda lists it among what a mapping needs, and it has no narrower resource.
              - Effect: Allow
                Action: kinesis:ListStreams
                Resource: "*"
              - !If
                - FansOut
                - Effect: Allow
                  Action: [kinesis:DescribeStreamConsumer, kinesis:SubscribeToShard]
                  Resource:
                    - !Ref WriterConsumer
                    - !If [FansOutOtherStream1, !Ref OtherStream1Consumer, !Ref AWS::NoValue]
                    - !If [FansOutOtherStream2, !Ref OtherStream2Consumer, !Ref AWS::NoValue]
                    - !If [FansOutOtherStream3, !Ref OtherStream3Consumer, !Ref AWS::NoValue]
                    - !If [FansOutOtherStream4, !Ref OtherStream4Consumer, !Ref AWS::NoValue]
                - !Ref AWS::NoValue
              # On the whole bucket, or S3 answers 403 in place of 404 for a missing object.
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !Sub arn:${AWS::Partition}:s3:::${LakeBucket.Value}
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/tables/*
                  - !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/_tidemark/*
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/dead-letters/letters/*
              - Effect: Allow
                Action: [s3:ListBucket, s3:PutObject]
                Resource: [!GetAtt AbandonedBucket.Arn, !Sub "${AbandonedBucket.Arn}/*"]
                Condition:
                  StringEquals: {s3:ResourceAccount: !Ref AWS::AccountId}
              - Effect: Allow
                Action:
                  - glue:BatchGetTableOptimizer
                  - !If [HasOtherDatabases, glue:CreateDatabase, !Ref AWS::NoValue]
                  - glue:CreateTable
                  - glue:GetTable
                  - glue:GetTableOptimizer
                  - glue:GetTables
                  - glue:UpdateTable
                Resource: !Split [" ", !GetAtt GlueArns.Value]
              # A record's header has only a version's id, and Glue allows that for no narrower resource.
              - Effect: Allow
                Action: glue:GetSchemaVersion
                Resource: "*"
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt Doorbell.Arn

  # Committer

  # Every message is in one group, so Lambda runs one committer at a time.
  Doorbell:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      FifoQueue: true
      # For the schedule, which cannot set a deduplication id.
      ContentBasedDeduplication: true
      # Writers deduplicate by the second. The delay lets one ring stand for its whole second.
      DelaySeconds: 1
      VisibilityTimeout: 190
      MessageRetentionPeriod: 600
      SqsManagedSseEnabled: true

  CommitterSchedule:
    Type: AWS::Events::Rule
    Metadata:
      WaitsFor: !If [CreatesBucket, !Ref Bucket, !Ref ExistingBucket]
    Properties:
      Description: Covers a lost ring, and moves the watermark of a quiet stream
      ScheduleExpression: rate(1 minute)
      Targets:
        - Id: doorbell
          Arn: !GetAtt Doorbell.Arn
          SqsParameters:
            MessageGroupId: committer

  DoorbellPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Doorbell]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt Doorbell.Arn
            Condition:
              ArnEquals: {aws:SourceArn: !GetAtt CommitterSchedule.Arn}
          - Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt Doorbell.Arn
            Condition:
              Bool: {aws:SecureTransport: "false"}

  Committer:
    Type: AWS::Serverless::Function
    DependsOn: ConfigCheck
    Metadata:
      BuildMethod: makefile
      # So that it never runs with a StartingTimestamp that Lambda refuses.
      WaitsFor: !If [HasStartingTimestamp, !Ref WriterRecords, none]
    Properties:
      Description: Turns receipts into watermarked snapshots
      CodeUri: .
      MemorySize: !Ref CommitterMemoryMb
      Timeout: 180
      ReservedConcurrentExecutions: !If [ReservesCommitter, 1, !Ref AWS::NoValue]
      Role: !GetAtt CommitterRole.Arn
      Environment:
        Variables:
          TIDEMARK_DOORBELL_URL: !Ref Doorbell
          TIDEMARK_STARTING_TIMESTAMP: !If [HasStartingTimestamp, !Ref StartingTimestamp, !Ref AWS::NoValue]
          TIDEMARK_WORKERS_URL: !Ref WorkersQueue
      Events:
        Rings:
          Type: SQS
          Properties:
            Queue: !GetAtt Doorbell.Arn
            BatchSize: 10
            # In place of sleeping until a commit is due, the committer puts its ring back.
            FunctionResponseTypes: [ReportBatchItemFailures]

  # Each table is a message group, so Lambda runs one worker for it at a time.
  WorkersQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      FifoQueue: true
      VisibilityTimeout: 610
      # The committer sends another message for a table that is still not committed.
      MessageRetentionPeriod: 900
      SqsManagedSseEnabled: true

  WorkersQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref WorkersQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt WorkersQueue.Arn
            Condition:
              Bool: {aws:SecureTransport: "false"}

  TableWorker:
    Type: AWS::Serverless::Function
    DependsOn: ConfigCheck
    Metadata:
      BuildMethod: makefile
    Properties:
      Description: Commits one table for the committer, when tables are many or one is slow
      CodeUri: .
      MemorySize: !Ref TableWorkerMemoryMb
      Timeout: 600
      # So that a catalog which admits the committer admits its workers too.
      Role: !GetAtt CommitterRole.Arn
      Events:
        Tables:
          Type: SQS
          Properties:
            Queue: !GetAtt WorkersQueue.Arn
            # A batch may mix groups, and a worker that is killed would then hold up other tables.
            BatchSize: 1

  CommitterRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasPermissionsBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns:
        - !Ref FunctionPolicy
        - !If [HasCatalogPolicy, !Ref CatalogPolicyArn, !Ref AWS::NoValue]
      Policies:
        - PolicyName: committer
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - sqs:ChangeMessageVisibility
                  - sqs:DeleteMessage
                  - sqs:GetQueueAttributes
                  - sqs:ReceiveMessage
                Resource: [!GetAtt Doorbell.Arn, !GetAtt WorkersQueue.Arn]
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt WorkersQueue.Arn
              - Effect: Allow
                Action:
                  - kinesis:DescribeStreamSummary
                  - kinesis:GetRecords
                  - kinesis:GetShardIterator
                  - kinesis:ListShards
                  - !If [IsOnDemand, !Ref AWS::NoValue, kinesis:UpdateShardCount]
                Resource: !Split [" ", !GetAtt StreamArns.Value]
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !Sub arn:${AWS::Partition}:s3:::${LakeBucket.Value}
              - Effect: Allow
                Action: [s3:DeleteObject, s3:GetObject, s3:PutObject]
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/tables/*
                  - !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/_tidemark/*
              - Effect: Allow
                Action: s3:PutObject
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/notices/*
                  - !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/view-notices/*
                  - !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/dead-letters/committed/*
              - Effect: Allow
                Action: [glue:GetTable, glue:UpdateTable]
                Resource: !Split [" ", !GetAtt GlueArns.Value]

  # Maintainer

  Maintainer:
    Type: AWS::Serverless::Function
    DependsOn: ConfigCheck
    Metadata:
      BuildMethod: makefile
      WaitsFor: !If [CreatesBucket, !Ref Bucket, !Ref ExistingBucket]
    Properties:
      Description: Compacts files, expires snapshots and cleans the lake
      CodeUri: .
      MemorySize: 2048
      Timeout: 900
      Role: !GetAtt MaintainerRole.Arn
      Environment:
        Variables:
          # glibc then gives buffers back after use, and keeps no small block that would pin the heap
          # at the size of the largest compaction so far.
          MALLOC_MMAP_THRESHOLD_: "32768"
          GLIBC_TUNABLES: glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0
          TIDEMARK_ABANDONED_BATCHES: !Sub s3://${AbandonedBucket}/aws/lambda/
      # The next tick is the retry.
      EventInvokeConfig:
        MaximumEventAgeInSeconds: 300
        MaximumRetryAttempts: 0
      Events:
        Tick:
          Type: Schedule
          Properties:
            Schedule: rate(5 minutes)

  MaintainerRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasPermissionsBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns:
        - !Ref FunctionPolicy
        - !If [HasCatalogPolicy, !Ref CatalogPolicyArn, !Ref AWS::NoValue]
      Policies:
        - PolicyName: maintainer
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:ListBucket
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${LakeBucket.Value}
                  - !GetAtt AbandonedBucket.Arn
              - Effect: Allow
                Action: [s3:DeleteObject, s3:GetObject, s3:PutObject]
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/tables/*
                  - !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/_tidemark/*
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/indexes/cursors/*
              # To make dead letters of the batches that Lambda gave up on.
              - Effect: Allow
                Action: [s3:DeleteObject, s3:GetObject]
                Resource: !Sub ${AbandonedBucket.Arn}/aws/lambda/*
              - Effect: Allow
                Action: [kinesis:GetRecords, kinesis:GetShardIterator]
                Resource: !Split [" ", !GetAtt StreamArns.Value]
              # Also to expire them, by keep_dead_letters.
              - Effect: Allow
                Action: [s3:DeleteObject, s3:GetObject, s3:PutObject]
                Resource: !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/dead-letters/*
              # Indexes and views follow the rows that retain drops.
              - Effect: Allow
                Action: s3:PutObject
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/notices/*
                  - !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/view-notices/*
              - Effect: Allow
                Action:
                  - glue:BatchGetTableOptimizer
                  - glue:GetDatabases
                  - glue:GetTable
                  - glue:GetTableOptimizer
                  - glue:GetTables
                  - glue:UpdateTable
                Resource: !Split [" ", !GetAtt GlueArns.Value]

  # Views

  Views:
    Type: AWS::Serverless::Function
    DependsOn: ConfigCheck
    Metadata:
      BuildMethod: makefile
    Properties:
      Description: Brings each [[view]] up to its tables' watermarks
      CodeUri: .
      MemorySize: 2048
      # A large query spills to /tmp.
      EphemeralStorage: {Size: 4096}
      Timeout: 300
      Role: !GetAtt ViewsRole.Arn
      Environment:
        Variables:
          MALLOC_MMAP_THRESHOLD_: "131072"
      # The next notice or tick is the retry.
      EventInvokeConfig:
        MaximumEventAgeInSeconds: 300
        MaximumRetryAttempts: 0
      Events:
        # Covers a lost notice, and continues work that one run could not finish.
        CatchUp:
          Type: Schedule
          Properties:
            Schedule: !If [CreatesBucket, rate(5 minutes), rate(1 minute)]

  # CloudFormation cannot add a notification to a bucket that it does not own. This hears the
  # notices once the bucket sends events to EventBridge. Until then the faster schedule stands in.
  ViewsRule:
    Type: AWS::Events::Rule
    Condition: HasExistingBucket
    Properties:
      EventPattern:
        source: [aws.s3]
        detail-type: [Object Created]
        detail:
          bucket: {name: [!GetAtt LakeBucket.Value]}
          object:
            key:
              - prefix: !If [HasLakePrefix, !Sub "${ExistingBucketPrefix}/view-notices/", view-notices/]
      Targets: [{Id: views, Arn: !GetAtt Views.Arn}]

  ViewsRulePermission:
    Type: AWS::Lambda::Permission
    Condition: HasExistingBucket
    Properties:
      FunctionName: !Ref Views
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt ViewsRule.Arn

  ViewsNoticePermission:
    Type: AWS::Lambda::Permission
    Condition: CreatesBucket
    Properties:
      FunctionName: !Ref Views
      Action: lambda:InvokeFunction
      Principal: s3.amazonaws.com
      SourceAccount: !Ref AWS::AccountId
      SourceArn: !Sub arn:${AWS::Partition}:s3:::${LakeBucket.Value}

  ViewsRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasPermissionsBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns:
        - !Ref FunctionPolicy
        - !If [HasCatalogPolicy, !Ref CatalogPolicyArn, !Ref AWS::NoValue]
      Policies:
        - PolicyName: views
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !Sub arn:${AWS::Partition}:s3:::${LakeBucket.Value}
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource: !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/tables/*
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/notices/*
              - Effect: Allow
                Action:
                  - !If [HasOtherDatabases, glue:CreateDatabase, !Ref AWS::NoValue]
                  - glue:CreateTable
                  - glue:GetTable
                  - glue:UpdateTable
                Resource: !Split [" ", !GetAtt GlueArns.Value]

  # Loader

  DocumentsBucket:
    Type: AWS::S3::Bucket
    Condition: CreatesDocumentsBucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    DependsOn: DocumentsQueuePolicy
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - !If
            - HasKey
            - BucketKeyEnabled: true
              ServerSideEncryptionByDefault: {SSEAlgorithm: "aws:kms", KMSMasterKeyID: !Ref KmsKeyArn}
            - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      NotificationConfiguration:
        QueueConfigurations:
          - {Event: "s3:ObjectCreated:*", Queue: !GetAtt DocumentsQueue.Arn}
          - {Event: "s3:ObjectRemoved:*", Queue: !GetAtt DocumentsQueue.Arn}
          - {Event: "s3:LifecycleExpiration:*", Queue: !GetAtt DocumentsQueue.Arn}
          - {Event: "s3:ObjectRestore:Completed", Queue: !GetAtt DocumentsQueue.Arn}

  DocumentsBucketPolicy:
    Type: AWS::S3::BucketPolicy
    Condition: CreatesDocumentsBucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref DocumentsBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt DocumentsBucket.Arn, !Sub "${DocumentsBucket.Arn}/*"]
            Condition:
              Bool: {aws:SecureTransport: "false"}

  # It gathers an upload of many files into few snapshots, and keeps what fails.
  DocumentsQueue:
    Type: AWS::SQS::Queue
    Condition: HasLoader
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      # The loader's timeout, and the longest batch window.
      VisibilityTimeout: 610
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DocumentsDeadLetterQueue.Arn
        # Over three hours of tries, which outlasts most outages.
        maxReceiveCount: 20

  DocumentsDeadLetterQueue:
    Type: AWS::SQS::Queue
    Condition: HasLoader
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  DocumentsDeadLetterQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Condition: HasLoader
    Properties:
      Queues: [!Ref DocumentsDeadLetterQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt DocumentsDeadLetterQueue.Arn
            Condition:
              Bool: {aws:SecureTransport: "false"}

  DocumentsQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Condition: HasLoader
    Properties:
      Queues: [!Ref DocumentsQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: s3.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt DocumentsQueue.Arn
            # Not by bucket: S3 tests this policy before the new bucket has a name.
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}
          - Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt DocumentsQueue.Arn
            Condition:
              Bool: {aws:SecureTransport: "false"}

  Loader:
    Type: AWS::Serverless::Function
    Condition: HasLoader
    DependsOn: ConfigCheck
    Metadata:
      BuildMethod: makefile
    Properties:
      Description: Keeps the document table equal to the documents bucket
      CodeUri: .
      MemorySize: 2048
      Timeout: 300
      Role: !GetAtt LoaderRole.Arn
      Environment:
        Variables:
          TIDEMARK_DOCUMENTS_TABLE: !Sub ${GlueDatabase}.${DocumentsTable}
          TIDEMARK_REDACT_SECRET: !If [HasRedactionSecretArn, !Sub "{{resolve:secretsmanager:${RedactionSecretArn}}}", !If [HasRedactionSecret, !Ref RedactionSecret, ""]]
      Events:
        Notifications:
          Type: SQS
          Properties:
            Queue: !GetAtt DocumentsQueue.Arn
            BatchSize: 500
            MaximumBatchingWindowInSeconds: !If [HasNoBatchWindow, 1, !If [ChoosesBatchWindow, !FindInMap [ByFreshness, !Ref Freshness, Window], !Ref BatchWindowSeconds]]
            FunctionResponseTypes: [ReportBatchItemFailures]
            # The least that Lambda allows. Loaders of one table take turns.
            ScalingConfig:
              MaximumConcurrency: 2

  LoaderRole:
    Type: AWS::IAM::Role
    Condition: HasLoader
    Metadata:
      # The linter tries an empty ExistingDocumentsBucket in the branch that needs one.
      cfn-lint: {config: {ignore_checks: [W1031]}}
    Properties:
      PermissionsBoundary: !If [HasPermissionsBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns:
        - !Ref FunctionPolicy
        - !If [HasCatalogPolicy, !Ref CatalogPolicyArn, !Ref AWS::NoValue]
      Policies:
        - PolicyName: loader
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:DeleteMessage, sqs:GetQueueAttributes, sqs:ReceiveMessage]
                Resource: !GetAtt DocumentsQueue.Arn
              # Without the listing, S3 would answer 403 for a deleted document.
              - Effect: Allow
                Action: [s3:GetObject, s3:ListBucket]
                Resource: !If
                  - CreatesDocumentsBucket
                  - [!GetAtt DocumentsBucket.Arn, !Sub "${DocumentsBucket.Arn}/*"]
                  - - !Sub arn:${AWS::Partition}:s3:::${ExistingDocumentsBucket}
                    - !Sub arn:${AWS::Partition}:s3:::${ExistingDocumentsBucket}/*
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !Sub arn:${AWS::Partition}:s3:::${LakeBucket.Value}
              - Effect: Allow
                Action: [s3:DeleteObject, s3:GetObject, s3:PutObject]
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/tables/${GlueDatabase}/${DocumentsTable}/*
                  # Its folder if a renamed table has the usual one.
                  - !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/tables/${GlueDatabase}/${DocumentsTable}-*
                  - !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/_tidemark/secrets.json
                  - !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/_tidemark/documents/*
                  - !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/_tidemark/keyed/${GlueDatabase}.${DocumentsTable}/*
                  - !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/_tidemark/staged/${GlueDatabase}/${DocumentsTable}/*
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/_tidemark/dropped/*
              - Effect: Allow
                Action: s3:PutObject
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/notices/${GlueDatabase}.${DocumentsTable}.json
                  - !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/view-notices/${GlueDatabase}.${DocumentsTable}.json
                  - !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/dead-letters/*
              - Effect: Allow
                Action:
                  - glue:BatchGetTableOptimizer
                  - glue:CreateTable
                  - glue:GetTable
                  - glue:GetTableOptimizer
                  - glue:UpdateTable
                Resource:
                  - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:catalog
                  - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:database/${GlueDatabase}
                  - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${GlueDatabase}/${DocumentsTable}

  # Indexer

  Indexer:
    Type: AWS::Serverless::Function
    Condition: HasSearch
    DependsOn: ConfigCheck
    Metadata:
      BuildMethod: makefile
    Properties:
      Description: Embeds the tables' new rows into the search collection
      CodeUri: .
      MemorySize: 1024
      Timeout: 840
      Role: !GetAtt IndexerRole.Arn
      Environment:
        Variables:
          MALLOC_MMAP_THRESHOLD_: "131072"
          TIDEMARK_SEARCH_ENDPOINT: !If [HasCollection, !GetAtt Collection.CollectionEndpoint, !Ref SearchDomainEndpoint]
          TIDEMARK_SEARCH_TARGET: !Ref SearchTarget
      Events:
        # Covers a lost notice, and continues work that one run could not finish.
        CatchUp:
          Type: Schedule
          Properties:
            Schedule: !If [CreatesBucket, rate(15 minutes), rate(1 minute)]

  # As ViewsRule.
  IndexerRule:
    Type: AWS::Events::Rule
    Condition: RoutesToIndexer
    Properties:
      EventPattern:
        source: [aws.s3]
        detail-type: [Object Created]
        detail:
          bucket: {name: [!GetAtt LakeBucket.Value]}
          object:
            key:
              - prefix: !If [HasLakePrefix, !Sub "${ExistingBucketPrefix}/notices/", notices/]
      Targets: [{Id: indexer, Arn: !GetAtt Indexer.Arn}]

  IndexerRulePermission:
    Type: AWS::Lambda::Permission
    Condition: RoutesToIndexer
    Properties:
      FunctionName: !Ref Indexer
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt IndexerRule.Arn

  IndexerNoticePermission:
    Type: AWS::Lambda::Permission
    Condition: NotifiesIndexer
    Properties:
      FunctionName: !Ref Indexer
      Action: lambda:InvokeFunction
      Principal: s3.amazonaws.com
      SourceAccount: !Ref AWS::AccountId
      SourceArn: !Sub arn:${AWS::Partition}:s3:::${LakeBucket.Value}

  IndexerRole:
    Type: AWS::IAM::Role
    Condition: HasSearch
    Metadata:
      # The linter tries an empty SearchDomainArn in the branch that needs one.
      cfn-lint: {config: {ignore_checks: [W1031]}}
    Properties:
      PermissionsBoundary: !If [HasPermissionsBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns:
        - !Ref FunctionPolicy
        - !If [HasCatalogPolicy, !Ref CatalogPolicyArn, !Ref AWS::NoValue]
      Policies:
        - PolicyName: indexer
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !Sub arn:${AWS::Partition}:s3:::${LakeBucket.Value}
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/tables/*
              - Effect: Allow
                Action: [s3:DeleteObject, s3:GetObject, s3:PutObject]
                Resource: !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/indexes/*
              - Effect: Allow
                Action: glue:GetTable
                Resource: !Split [" ", !GetAtt GlueArns.Value]
              - Effect: Allow
                Action: bedrock:InvokeModel
                Resource:
                  - !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}::foundation-model/amazon.titan-embed-*
                  - !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}::foundation-model/cohere.embed-*
              - !If
                - HasCollection
                - Effect: Allow
                  Action: aoss:APIAccessAll
                  Resource: !GetAtt Collection.Arn
                - Effect: Allow
                  Action: [es:ESHttpDelete, es:ESHttpGet, es:ESHttpPost, es:ESHttpPut]
                  Resource: !Sub ${SearchDomainArn}/tidemark-*

  # Search

  Search:
    Type: AWS::Serverless::Function
    Condition: HasSearch
    DependsOn: ConfigCheck
    Metadata:
      BuildMethod: makefile
    Properties:
      Description: Answers queries with the best chunks and the index's watermark
      CodeUri: .
      MemorySize: 512
      Timeout: 120
      Role: !GetAtt SearchRole.Arn
      FunctionUrlConfig:
        AuthType: AWS_IAM
      Environment:
        Variables:
          TIDEMARK_SEARCH_ENDPOINT: !If [HasCollection, !GetAtt Collection.CollectionEndpoint, !Ref SearchDomainEndpoint]
          TIDEMARK_SEARCH_TARGET: !Ref SearchTarget

  # A caller of a function URL needs both permissions.
  SearchReaderUrlPermission:
    Type: AWS::Lambda::Permission
    Condition: HasSearchReader
    Properties:
      FunctionName: !Ref Search
      Action: lambda:InvokeFunctionUrl
      FunctionUrlAuthType: AWS_IAM
      Principal: !Ref SearchReaderArn

  SearchReaderInvokePermission:
    Type: AWS::Lambda::Permission
    Condition: HasSearchReader
    Properties:
      FunctionName: !Ref Search
      Action: lambda:InvokeFunction
      InvokedViaFunctionUrl: true
      Principal: !Ref SearchReaderArn

  SearchRole:
    Type: AWS::IAM::Role
    Condition: HasSearch
    Metadata:
      # The linter tries an empty SearchDomainArn in the branch that needs one.
      cfn-lint: {config: {ignore_checks: [W1031]}}
    Properties:
      PermissionsBoundary: !If [HasPermissionsBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns:
        - !Ref FunctionPolicy
      Policies:
        - PolicyName: search
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !Sub arn:${AWS::Partition}:s3:::${LakeBucket.Value}
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub arn:${AWS::Partition}:s3:::${LakePath.Value}/indexes/state/*
              - Effect: Allow
                Action: bedrock:InvokeModel
                Resource:
                  - !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}::foundation-model/amazon.titan-embed-*
                  - !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}::foundation-model/cohere.embed-*
              - !If
                - HasCollection
                - Effect: Allow
                  Action: aoss:APIAccessAll
                  Resource: !GetAtt Collection.Arn
                - Effect: Allow
                  Action: [es:ESHttpGet, es:ESHttpPost]
                  Resource: !Sub ${SearchDomainArn}/tidemark-*

  CollectionGroup:
    Type: AWS::OpenSearchServerless::CollectionGroup
    Condition: IsNextGen
    Properties:
      Name: !Ref AWS::StackName
      Generation: NEXTGEN
      StandbyReplicas: ENABLED
      CapacityLimits:
        MinIndexingCapacityInOcu: 0
        MinSearchCapacityInOcu: 0
        MaxIndexingCapacityInOcu: !Ref SearchMaxOcu
        MaxSearchCapacityInOcu: !Ref SearchMaxOcu

  Collection:
    Type: AWS::OpenSearchServerless::Collection
    Condition: HasCollection
    Metadata:
      # Waits for the group. DependsOn cannot name a resource that may not exist.
      Group: !If [IsNextGen, !Ref CollectionGroup, none]
    DependsOn: [CollectionEncryption, CollectionNetwork]
    Properties:
      Name: !Ref AWS::StackName
      Type: VECTORSEARCH
      CollectionGroupName: !If [IsNextGen, !Ref AWS::StackName, !Ref AWS::NoValue]

  CollectionEncryption:
    Type: AWS::OpenSearchServerless::SecurityPolicy
    Condition: HasCollection
    Properties:
      Name: !Ref AWS::StackName
      Type: encryption
      Policy: !Sub
        - |
          {
            "Rules": [{"ResourceType": "collection", "Resource": ["collection/${AWS::StackName}"]}],
            ${Key}
          }
        - Key: !If [HasKey, !Sub '"AWSOwnedKey": false, "KmsARN": "${KmsKeyArn}"', '"AWSOwnedKey": true']

  # The functions come from outside a VPC, or through its NAT gateway. Every request must still be signed and allowed.
  CollectionNetwork:
    Type: AWS::OpenSearchServerless::SecurityPolicy
    Condition: HasCollection
    Properties:
      Name: !Ref AWS::StackName
      Type: network
      Policy: !Sub |
        [{
          "Rules": [{"ResourceType": "collection", "Resource": ["collection/${AWS::StackName}"]}],
          "AllowFromPublic": true
        }]

  # AWS lists UpdateIndex among the least that a writer of documents needs.
  CollectionAccess:
    Type: AWS::OpenSearchServerless::AccessPolicy
    Condition: HasCollection
    Properties:
      Name: !Ref AWS::StackName
      Type: data
      Policy: !Sub
        - |
          [{
            "Principal": ["${IndexerRole.Arn}"],
            "Rules": [{
              "ResourceType": "index",
              "Resource": ["index/${AWS::StackName}/*"],
              "Permission": [
                "aoss:CreateIndex", "aoss:DeleteIndex", "aoss:DescribeIndex",
                "aoss:ReadDocument", "aoss:UpdateIndex", "aoss:WriteDocument"
              ]
            }]
          }, {
            "Principal": ["${SearchRole.Arn}"${Reader}],
            "Rules": [{
              "ResourceType": "index",
              "Resource": ["index/${AWS::StackName}/*"],
              "Permission": ["aoss:DescribeIndex", "aoss:ReadDocument"]
            }]
          }]
        - Reader: !If [HasSearchReader, !Sub ', "${SearchReaderArn}"', ""]

  # Catalogs other than this account's Glue

  GlueCatalogReading:
    Type: AWS::IAM::Policy
    Condition: HasGlueCatalogId
    Properties:
      PolicyName: GlueCatalogReading
      Roles:
        - !Ref WriterRole
        - !Ref CommitterRole
        - !Ref MaintainerRole
        - !Ref ViewsRole
        - !If [HasSearch, !Ref IndexerRole, !Ref AWS::NoValue]
        - !If [HasLoader, !Ref LoaderRole, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - glue:BatchGetTableOptimizer
              - glue:GetCatalog
              - glue:GetDatabase
              - glue:GetDatabases
              - glue:GetTable
              - glue:GetTableOptimizer
              - glue:GetTables
            # The id is ACCOUNT, or ACCOUNT:PATH for a federated catalog, whose ARNs hold the path.
            Resource: !Split
              - " "
              - !Sub
                - >-
                  arn:${AWS::Partition}:glue:${AWS::Region}:${Owner}:catalog
                  arn:${AWS::Partition}:glue:${AWS::Region}:${Owner}:catalog/*
                  arn:${AWS::Partition}:glue:${AWS::Region}:${Owner}:database/${Path}${GlueDatabase}
                  arn:${AWS::Partition}:glue:${AWS::Region}:${Owner}:table/${Path}${GlueDatabase}/*
                - Owner: !Select [0, !Split [":", !Ref GlueCatalogId]]
                  Path: !Select [1, !Split [":", !Sub "${GlueCatalogId}/:"]]
          - Effect: Allow
            Action: lakeformation:GetDataAccess
            Resource: "*"

  GlueCatalogWriting:
    Type: AWS::IAM::Policy
    Condition: HasGlueCatalogId
    Properties:
      PolicyName: GlueCatalogWriting
      Roles:
        - !Ref WriterRole
        - !Ref CommitterRole
        - !Ref MaintainerRole
        - !Ref ViewsRole
        - !If [HasLoader, !Ref LoaderRole, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - glue:CreateTable
              - glue:UpdateTable
            # As in GlueCatalogReading.
            Resource: !Split
              - " "
              - !Sub
                - >-
                  arn:${AWS::Partition}:glue:${AWS::Region}:${Owner}:catalog
                  arn:${AWS::Partition}:glue:${AWS::Region}:${Owner}:catalog/*
                  arn:${AWS::Partition}:glue:${AWS::Region}:${Owner}:database/${Path}${GlueDatabase}
                  arn:${AWS::Partition}:glue:${AWS::Region}:${Owner}:table/${Path}${GlueDatabase}/*
                - Owner: !Select [0, !Split [":", !Ref GlueCatalogId]]
                  Path: !Select [1, !Split [":", !Sub "${GlueCatalogId}/:"]]

  TableBucketReading:
    Type: AWS::IAM::Policy
    Condition: HasTableBucket
    Properties:
      PolicyName: TableBucketReading
      Roles:
        - !Ref WriterRole
        - !Ref CommitterRole
        - !Ref MaintainerRole
        - !Ref ViewsRole
        - !If [HasSearch, !Ref IndexerRole, !Ref AWS::NoValue]
        - !If [HasLoader, !Ref LoaderRole, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - s3tables:GetNamespace
              - s3tables:GetTable
              - s3tables:GetTableBucket
              - s3tables:GetTableData
              - s3tables:GetTableMaintenanceConfiguration
              - s3tables:GetTableMetadataLocation
              - s3tables:ListNamespaces
              - s3tables:ListTables
            Resource: [!Ref TableBucketArn, !Sub "${TableBucketArn}/table/*"]

  TableBucketWriting:
    Type: AWS::IAM::Policy
    Condition: HasTableBucket
    Properties:
      PolicyName: TableBucketWriting
      Roles:
        - !Ref WriterRole
        - !Ref CommitterRole
        - !Ref MaintainerRole
        - !Ref ViewsRole
        - !If [HasLoader, !Ref LoaderRole, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - s3tables:CreateNamespace
              - s3tables:CreateTable
              - s3tables:PutTableData
              - s3tables:UpdateTableMetadataLocation
            Resource: [!Ref TableBucketArn, !Sub "${TableBucketArn}/table/*"]

  # Lake Formation

  WriterDatabaseGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: UsesLakeFormation
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt WriterRole.Arn}
      Resource:
        Database: {CatalogId: !Ref AWS::AccountId, Name: !If [CreatesDatabase, !Ref Database, !Ref GlueDatabase]}
      Permissions: [CREATE_TABLE, DESCRIBE]
      PermissionsWithGrantOption: []

  WriterTablesGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: UsesLakeFormation
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt WriterRole.Arn}
      Resource:
        Table:
          CatalogId: !Ref AWS::AccountId
          DatabaseName: !If [CreatesDatabase, !Ref Database, !Ref GlueDatabase]
          TableWildcard: {}
      Permissions: [ALTER, DESCRIBE, INSERT]
      PermissionsWithGrantOption: []

  WriterLocationGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: HasRegisteredLake
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt WriterRole.Arn}
      Resource:
        DataLocation: {CatalogId: !Ref AWS::AccountId, ResourceArn: !Sub "arn:${AWS::Partition}:s3:::${LakePath.Value}"}
      Permissions: [DATA_LOCATION_ACCESS]
      PermissionsWithGrantOption: []

  CommitterTablesGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: UsesLakeFormation
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt CommitterRole.Arn}
      Resource:
        Table:
          CatalogId: !Ref AWS::AccountId
          DatabaseName: !If [CreatesDatabase, !Ref Database, !Ref GlueDatabase]
          TableWildcard: {}
      Permissions: [ALTER, DELETE, DESCRIBE, INSERT]
      PermissionsWithGrantOption: []

  CommitterLocationGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: HasRegisteredLake
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt CommitterRole.Arn}
      Resource:
        DataLocation: {CatalogId: !Ref AWS::AccountId, ResourceArn: !Sub "arn:${AWS::Partition}:s3:::${LakePath.Value}"}
      Permissions: [DATA_LOCATION_ACCESS]
      PermissionsWithGrantOption: []

  MaintainerDatabaseGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: UsesLakeFormation
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt MaintainerRole.Arn}
      Resource:
        Database: {CatalogId: !Ref AWS::AccountId, Name: !If [CreatesDatabase, !Ref Database, !Ref GlueDatabase]}
      Permissions: [DESCRIBE]
      PermissionsWithGrantOption: []

  MaintainerTablesGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: UsesLakeFormation
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt MaintainerRole.Arn}
      Resource:
        Table:
          CatalogId: !Ref AWS::AccountId
          DatabaseName: !If [CreatesDatabase, !Ref Database, !Ref GlueDatabase]
          TableWildcard: {}
      Permissions: [ALTER, DELETE, DESCRIBE, INSERT]
      PermissionsWithGrantOption: []

  MaintainerLocationGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: HasRegisteredLake
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt MaintainerRole.Arn}
      Resource:
        DataLocation: {CatalogId: !Ref AWS::AccountId, ResourceArn: !Sub "arn:${AWS::Partition}:s3:::${LakePath.Value}"}
      Permissions: [DATA_LOCATION_ACCESS]
      PermissionsWithGrantOption: []

  ViewsDatabaseGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: UsesLakeFormation
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt ViewsRole.Arn}
      Resource:
        Database: {CatalogId: !Ref AWS::AccountId, Name: !If [CreatesDatabase, !Ref Database, !Ref GlueDatabase]}
      Permissions: [CREATE_TABLE, DESCRIBE]
      PermissionsWithGrantOption: []

  ViewsTablesGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: UsesLakeFormation
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt ViewsRole.Arn}
      Resource:
        Table:
          CatalogId: !Ref AWS::AccountId
          DatabaseName: !If [CreatesDatabase, !Ref Database, !Ref GlueDatabase]
          TableWildcard: {}
      Permissions: [ALTER, DELETE, DESCRIBE, INSERT]
      PermissionsWithGrantOption: []

  ViewsLocationGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: HasRegisteredLake
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt ViewsRole.Arn}
      Resource:
        DataLocation: {CatalogId: !Ref AWS::AccountId, ResourceArn: !Sub "arn:${AWS::Partition}:s3:::${LakePath.Value}"}
      Permissions: [DATA_LOCATION_ACCESS]
      PermissionsWithGrantOption: []

  LoaderDatabaseGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: GrantsLoader
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt LoaderRole.Arn}
      Resource:
        Database: {CatalogId: !Ref AWS::AccountId, Name: !If [CreatesDatabase, !Ref Database, !Ref GlueDatabase]}
      Permissions: [CREATE_TABLE, DESCRIBE]
      PermissionsWithGrantOption: []

  LoaderTablesGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: GrantsLoader
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt LoaderRole.Arn}
      Resource:
        Table:
          CatalogId: !Ref AWS::AccountId
          DatabaseName: !If [CreatesDatabase, !Ref Database, !Ref GlueDatabase]
          TableWildcard: {}
      Permissions: [ALTER, DELETE, DESCRIBE, INSERT]
      PermissionsWithGrantOption: []

  LoaderLocationGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: GrantsLoaderLocation
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt LoaderRole.Arn}
      Resource:
        DataLocation: {CatalogId: !Ref AWS::AccountId, ResourceArn: !Sub "arn:${AWS::Partition}:s3:::${LakePath.Value}"}
      Permissions: [DATA_LOCATION_ACCESS]
      PermissionsWithGrantOption: []

  IndexerTablesGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: GrantsIndexer
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt IndexerRole.Arn}
      Resource:
        Table:
          CatalogId: !Ref AWS::AccountId
          DatabaseName: !If [CreatesDatabase, !Ref Database, !Ref GlueDatabase]
          TableWildcard: {}
      Permissions: [DESCRIBE]
      PermissionsWithGrantOption: []

  # Monitoring. A custom metric has a value only when it is over zero.

  AlarmEmailTopic:
    Type: AWS::SNS::Topic
    Condition: HasAlarmEmail
    Properties:
      Subscription: [{Protocol: email, Endpoint: !Ref AlarmEmail}]

  AlarmEmailTopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Condition: HasAlarmEmail
    Properties:
      Topics: [!Ref AlarmEmailTopic]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Alarms
            Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: sns:Publish
            Resource: !Ref AlarmEmailTopic
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}
          - Sid: TlsOnly
            Effect: Deny
            Principal: "*"
            Action: sns:Publish
            Resource: !Ref AlarmEmailTopic
            Condition:
              Bool: {aws:SecureTransport: "false"}

  FreshnessMissed:
    Type: AWS::CloudWatch::Alarm
    Condition: HasAlarms
    Properties:
      AlarmName: !Sub ${AWS::StackName}-FreshnessMissed
      AlarmDescription: Records take longer than the config's freshness to be committed. If it was shortened, shorten the stack's Freshness too. See docs/runbook.md#freshnessmissed
      Namespace: Tidemark
      MetricName: FreshnessUsed
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      ComparisonOperator: GreaterThanThreshold
      Threshold: 100
      DatapointsToAlarm: 2
      EvaluationPeriods: 3
      TreatMissingData: notBreaching
      AlarmActions:
        - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  WatermarkStalled:
    Type: AWS::CloudWatch::Alarm
    Condition: HasAlarms
    Properties:
      AlarmName: !Sub ${AWS::StackName}-WatermarkStalled
      AlarmDescription: A table's watermark has stopped. See docs/runbook.md#watermarkstalled
      Namespace: Tidemark
      MetricName: WatermarkStall
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      ComparisonOperator: GreaterThanThreshold
      Threshold: 300
      DatapointsToAlarm: 3
      EvaluationPeriods: 3
      TreatMissingData: notBreaching
      AlarmActions:
        - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  RecordsNearExpiry:
    Type: AWS::CloudWatch::Alarm
    Condition: HasAlarms
    Properties:
      AlarmName: !Sub ${AWS::StackName}-RecordsNearExpiry
      AlarmDescription: The writer is behind by half of the stream's retention. See docs/runbook.md#recordsnearexpiry
      Metrics:
        # Lambda gives one age for all of a function's streams.
        - Id: result
          Expression: !If
            - HasOtherStreams
            - !Sub MAX([100 * age / (3600000 * ${StreamRetentionHours}), 100 * age / (3600000 * ${OtherStreamRetentionHours})])
            - !Sub 100 * age / (3600000 * ${StreamRetentionHours})
        - Id: age
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: IteratorAge, Dimensions: [{Name: FunctionName, Value: !Ref Writer}]}
            Period: 300
            Stat: Maximum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 50
      DatapointsToAlarm: 1
      EvaluationPeriods: 1
      TreatMissingData: notBreaching
      AlarmActions:
        - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  DeadLettersWritten:
    Type: AWS::CloudWatch::Alarm
    Condition: HasAlarms
    Properties:
      AlarmName: !Sub ${AWS::StackName}-DeadLettersWritten
      AlarmDescription: Records, files or chunks could not be used. See docs/runbook.md#deadletterswritten
      Namespace: Tidemark
      MetricName: DeadLetters
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      DatapointsToAlarm: 1
      EvaluationPeriods: 3
      TreatMissingData: notBreaching
      AlarmActions:
        - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  IndexLagging:
    Type: AWS::CloudWatch::Alarm
    Condition: HasIndexAlarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-IndexLagging
      AlarmDescription: A search index is over 20 minutes behind its table. See docs/runbook.md#indexlagging
      Namespace: Tidemark
      MetricName: IndexLag
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      ComparisonOperator: GreaterThanThreshold
      Threshold: 1200
      DatapointsToAlarm: 1
      EvaluationPeriods: 4
      TreatMissingData: notBreaching
      AlarmActions:
        - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  FunctionsFailing:
    Type: AWS::CloudWatch::Alarm
    Condition: HasAlarms
    Properties:
      AlarmName: !Sub ${AWS::StackName}-FunctionsFailing
      AlarmDescription: A function keeps failing. See docs/runbook.md#functionsfailing
      Metrics:
        - {Id: result, Expression: SUM(METRICS())}
        - Id: answered
          ReturnData: false
          MetricStat:
            Metric: {Namespace: Tidemark, MetricName: Failures, Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]}
            Period: 300
            Stat: Sum
        - Id: writer
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref Writer}]}
            Period: 300
            Stat: Sum
        - Id: committer
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref Committer}]}
            Period: 300
            Stat: Sum
        - Id: worker
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref TableWorker}]}
            Period: 300
            Stat: Sum
        - Id: maintainer
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref Maintainer}]}
            Period: 300
            Stat: Sum
        - Id: views
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref Views}]}
            Period: 300
            Stat: Sum
        - !If
          - HasSearch
          - Id: indexer
            ReturnData: false
            MetricStat:
              Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref Indexer}]}
              Period: 300
              Stat: Sum
          - !Ref AWS::NoValue
        - !If
          - HasLoader
          - Id: loader
            ReturnData: false
            MetricStat:
              Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref Loader}]}
              Period: 300
              Stat: Sum
          - !Ref AWS::NoValue
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      DatapointsToAlarm: 2
      EvaluationPeriods: 4
      TreatMissingData: notBreaching
      AlarmActions:
        - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  # The alarms on its metrics cannot fire while it does not run.
  CommitterNotRunning:
    Type: AWS::CloudWatch::Alarm
    Condition: HasAlarms
    DependsOn: DoorbellPolicy
    Properties:
      AlarmName: !Sub ${AWS::StackName}-CommitterNotRunning
      AlarmDescription: The committer has not run for 15 minutes. See docs/runbook.md#committernotrunning
      Namespace: AWS/Lambda
      MetricName: Invocations
      Dimensions: [{Name: FunctionName, Value: !Ref Committer}]
      Statistic: Sum
      Period: 300
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      DatapointsToAlarm: 3
      EvaluationPeriods: 3
      TreatMissingData: breaching
      AlarmActions:
        - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  BatchesAbandoned:
    Type: AWS::CloudWatch::Alarm
    Condition: HasAlarms
    Properties:
      AlarmName: !Sub ${AWS::StackName}-BatchesAbandoned
      AlarmDescription: Lambda gave up on records, and they could not be made dead letters. See docs/runbook.md#batchesabandoned
      Namespace: Tidemark
      MetricName: AbandonedBatches
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      DatapointsToAlarm: 1
      EvaluationPeriods: 4
      TreatMissingData: notBreaching
      AlarmActions:
        - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  RecordsLost:
    Type: AWS::CloudWatch::Alarm
    Condition: HasAlarms
    Properties:
      AlarmName: !Sub ${AWS::StackName}-RecordsLost
      AlarmDescription: Records may have been lost. See docs/runbook.md#recordslost
      Metrics:
        - {Id: result, Expression: SUM(METRICS())}
        - Id: losses
          ReturnData: false
          MetricStat:
            Metric: {Namespace: Tidemark, MetricName: Losses, Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]}
            Period: 300
            Stat: Sum
        - Id: undelivered
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: DestinationDeliveryFailures, Dimensions: [{Name: FunctionName, Value: !Ref Writer}]}
            Period: 300
            Stat: Sum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      DatapointsToAlarm: 1
      EvaluationPeriods: 12
      TreatMissingData: notBreaching
      AlarmActions:
        - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  DocumentsNotLoaded:
    Type: AWS::CloudWatch::Alarm
    Condition: HasLoaderAlarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-DocumentsNotLoaded
      AlarmDescription: The loader gave up on notifications. See docs/runbook.md#documentsnotloaded
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DocumentsDeadLetterQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      DatapointsToAlarm: 1
      EvaluationPeriods: 1
      TreatMissingData: ignore
      AlarmActions:
        - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref AWS::NoValue]
        - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref AWS::NoValue]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Condition: HasDashboard
    Properties:
      # Dashboards are shared by all regions.
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub
        - |
          {"widgets": [
            {"type": "metric", "width": 8, "properties": {
              "title": "Records in, rows committed", "stat": "Sum", "period": 300, "region": "${AWS::Region}",
              "metrics": [
                ["AWS/Kinesis", "IncomingRecords", "StreamName", "${StreamNames}"],
                ["Tidemark", "Rows", "Stack", "${AWS::StackName}"]
              ]
            }},
            {"type": "metric", "width": 8, "properties": {
              "title": "Longest wait, in % of freshness", "stat": "Maximum", "period": 300, "region": "${AWS::Region}",
              "metrics": [
                ["Tidemark", "FreshnessUsed", "Stack", "${AWS::StackName}"]
              ],
              "annotations": {"horizontal": [{"value": 100}]}
            }},
            {"type": "metric", "width": 8, "properties": {
              "title": "Writer's lag", "stat": "Maximum", "period": 300, "region": "${AWS::Region}",
              "metrics": [
                ["AWS/Lambda", "IteratorAge", "FunctionName", "${Writer}"]
              ]
            }},
            {"type": "metric", "width": 8, "properties": {
              "title": "Watermark stall and index lag", "stat": "Maximum", "period": 300, "region": "${AWS::Region}",
              "metrics": [
                ["Tidemark", "WatermarkStall", "Stack", "${AWS::StackName}"],
                ["Tidemark", "IndexLag", "Stack", "${AWS::StackName}"]
              ]
            }},
            {"type": "metric", "width": 8, "properties": {
              "title": "Records that are in no table", "stat": "Sum", "period": 300, "region": "${AWS::Region}",
              "metrics": [
                ["Tidemark", "DeadLetters", "Stack", "${AWS::StackName}"],
                ["Tidemark", "AbandonedBatches", "Stack", "${AWS::StackName}"],
                ["Tidemark", "StaleChanges", "Stack", "${AWS::StackName}"],
                ["Tidemark", "Losses", "Stack", "${AWS::StackName}"]
              ]
            }},
            {"type": "metric", "width": 8, "properties": {
              "title": "Failures", "stat": "Sum", "period": 300, "region": "${AWS::Region}",
              "metrics": [
                ["Tidemark", "Failures", "Stack", "${AWS::StackName}"],
                ["AWS/Lambda", "Errors", "FunctionName", "${Writer}"],
                ["AWS/Lambda", "Errors", "FunctionName", "${Committer}"],
                ["AWS/Lambda", "Errors", "FunctionName", "${TableWorker}"],
                ["AWS/Lambda", "Errors", "FunctionName", "${Maintainer}"],
                ["AWS/Lambda", "Errors", "FunctionName", "${Views}"],
                ["AWS/Lambda", "Errors", "FunctionName", "${IndexerName}"],
                ["AWS/Lambda", "Errors", "FunctionName", "${SearchName}"],
                ["AWS/Lambda", "Errors", "FunctionName", "${LoaderName}"]
              ]
            }},
            {"type": "log", "width": 24, "properties": {
              "title": "Warnings and errors", "region": "${AWS::Region}",
              "query": "SOURCE '${Logs}' | fields @timestamp, @message, @logStream | filter @message like /ERROR|WARN|timeout|timed out/ | sort @timestamp desc | limit 50"
            }}
          ]}
        - StreamNames: !Join
            - '"], ["AWS/Kinesis", "IncomingRecords", "StreamName", "'
            - - !If [CreatesStream, !Ref Stream, !Select [1, !Split [/, !Sub "${ExistingStreamArn}/"]]]
              - !If [HasOtherStream1, !Select [1, !Split [/, !Join ["", [!Select [0, !Split [",", !Sub "${OtherStreamArns},,,"]], /]]]], !Ref AWS::NoValue]
              - !If [HasOtherStream2, !Select [1, !Split [/, !Join ["", [!Select [1, !Split [",", !Sub "${OtherStreamArns},,,"]], /]]]], !Ref AWS::NoValue]
              - !If [HasOtherStream3, !Select [1, !Split [/, !Join ["", [!Select [2, !Split [",", !Sub "${OtherStreamArns},,,"]], /]]]], !Ref AWS::NoValue]
              - !If [HasOtherStream4, !Select [1, !Split [/, !Join ["", [!Select [3, !Split [",", !Sub "${OtherStreamArns},,,"]], /]]]], !Ref AWS::NoValue]
          IndexerName: !If [HasSearch, !Ref Indexer, no-indexer]
          SearchName: !If [HasSearch, !Ref Search, no-search]
          LoaderName: !If [HasLoader, !Ref Loader, no-loader]

Outputs:
  StreamName:
    Description: Where producers put their records
    Value: !If [CreatesStream, !Ref Stream, !Select [1, !Split [/, !Sub "${ExistingStreamArn}/"]]]
  Lake:
    Description: The value for `tidemark --lake`
    Value: !Sub s3://${LakePath.Value}
  ConfigCheck:
    Description: '"passed", and any doubt about the config'
    Value: !GetAtt ConfigCheck.Result
  SearchEndpoint:
    Condition: HasSearch
    Description: The value for TIDEMARK_SEARCH_ENDPOINT
    Value: !If [HasCollection, !GetAtt Collection.CollectionEndpoint, !Ref SearchDomainEndpoint]
  SearchTarget:
    Condition: HasSearch
    Description: The value for TIDEMARK_SEARCH_TARGET
    Value: !Ref SearchTarget
  SearchUrl:
    Condition: HasSearch
    Description: Where to send signed queries
    Value: !GetAtt SearchUrl.FunctionUrl
  DocumentsBucket:
    Condition: CreatesDocumentsBucket
    Description: Where to put documents
    Value: !Ref DocumentsBucket
  DocumentsQueueArn:
    Condition: HasLoader
    Description: Where an existing documents bucket must send its notifications
    Value: !GetAtt DocumentsQueue.Arn
  DocumentsDeadLetterQueueArn:
    Condition: HasLoader
    Description: The notifications that the loader gave up on
    Value: !GetAtt DocumentsDeadLetterQueue.Arn
  AbandonedBatches:
    Description: Where Lambda puts the batches that it gives up on
    Value: !Sub s3://${AbandonedBucket}
  LogGroup:
    Description: The logs of all the functions
    Value: !Ref Logs
  AlarmPrefix:
    Condition: HasAlarms
    Description: How the names of the alarms begin
    Value: !Sub ${AWS::StackName}-
  Dashboard:
    Condition: HasDashboard
    Description: The name of the CloudWatch dashboard
    Value: !Ref Dashboard
