# What a provider's refusal means, told by its words, since the status alone rarely says.
# The first pattern that is found in the body decides, in any letter case. The examples run as tests.
rate:
  reason: A limit that passes, though it is worded like one that does not.
  pattern: 'error-code#token-limit|throttling\.|in_flight_budget|per min|this minute|token rate limit'
  examples:
    - '{"error":{"code":"insufficient_quota","message":"See https://help.aliyun.com/zh/model-studio/error-code#token-limit"}}'
    - '{"error":{"code":402,"metadata":{"limit_source":"openrouter_in_flight_budget"}}}'
quota:
  reason: Waiting will not help, so the next model is tried at once.
  pattern: >-
    insufficient[_ ](quota|balance|credits)|balance.(is.)?(too low|insufficient|exhausted)|billing_error|(spend|usage)[_ ]limit|exceeded_current_quota|arrearage|freetieronly|accountoverdue|"quotaexceeded"|perday|per-day|余额不足|欠费
  examples:
    - '{"error":{"type":"insufficient_quota","code":"insufficient_quota"}}'
    - '{"error":{"code":"project_spend_limit_exceeded"}}'
    - '{"error":{"message":"Your credit balance is too low"}}'
    - '{"error":{"details":[{"violations":[{"quotaId":"GenerateRequestsPerDayPerProjectPerModel"}]}]}}'
    - '{"error":{"type":"exceeded_current_quota_error"}}'
    - '{"error":{"code":"1113","message":"余额不足"}}'
    - '{"error":{"message":"insufficient balance (1008)"}}'
    - '{"error":{"code":"AccountOverdueError"}}'
    - '{"code":30001,"message":"account balance is insufficient"}'
    - '{"error":{"code":"Arrearage"}}'
    - '{"error":{"message":"Rate limit exceeded: free-models-per-day"}}'
overflow:
  reason: The request does not fit the window.
  pattern: >-
    context.length.exceeded|(exceeds?|exceeded|greater than|longer than).{0,30}(context|model length|token limit|max length|message tokens)|maximum context length|(prompt|token length) (is )?too long|token count.{0,20}exceeds|range of input length|context window exceeds|max_seq_len
  examples:
    - '{"error":{"code":"context_length_exceeded"}}'
    - '{"error":{"message":"maximum context length is 65536 tokens"}}'
    - '{"error":{"message":"prompt is too long: 210000 tokens > 200000 maximum"}}'
    - '{"error":{"message":"The input token count (1200000) exceeds the maximum"}}'
    - '{"error":{"message":"Range of input length should be [1, 30720]"}}'
    - '{"error":{"message":"Your request exceeded model token limit: 8192"}}'
    - '{"error":{"message":"request (9000 tokens) exceeds the available context size (8192 tokens)"}}'
    - '{"error":{"message":"context window exceeds limit (2013)"}}'
    - '{"error":{"message":"Total tokens of image and text exceed max message tokens"}}'
signatures:
  reason: Signed reasoning is no longer taken, as after a change of key or of what came before it.
  pattern: 'invalid .?signature|thought.signature|encrypted.content|required .?(reasoning|following).? item'
  examples:
    - '{"error":{"message":"messages.1.content.0: Invalid `signature` in `thinking` block"}}'
    - '{"error":{"message":"Corrupted thought signature."}}'
    - '{"error":{"code":"invalid_encrypted_content"}}'
audio:
  reason: The model takes no audio. Some servers say so with a 500.
  pattern: 'input_audio|audio input|support audio'
  examples: ['{"error":{"code":500,"message":"audio input is not supported"}}']
video:
  reason: The model takes no video.
  pattern: 'video_url|video input|support video'
  examples: ['{"error":{"message":"Invalid value: video_url"}}']
image:
  reason: The model takes no images, or cannot fetch one.
  pattern: 'image_url|image input|support images|not a multimodal'
  examples:
    - '{"error":{"code":500,"message":"image input is not supported"}}'
    - '{"error":{"code":404,"message":"No endpoints found that support image input"}}'
    - '{"error":{"message":"unknown variant `image_url`, expected `text`"}}'
