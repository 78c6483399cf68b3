masking:
  title: Static against dynamic masks (RoBERTa)
  passes: 40 # ten fixed masks only differ from fresh ones once they come round again
  set: {pretrain.method: bert}
  variants:
    static: {pretrain.static_masks: true}
    dynamic: {pretrain.static_masks: false}

input-format:
  title: What a sequence holds, and next-sentence prediction (RoBERTa)
  set: {pretrain.method: roberta}
  variants:
    segment-pair-nsp: {pretrain.packing: segment-pair}
    sentence-pair-nsp: {pretrain.packing: sentence-pair}
    full-sentences: {pretrain.packing: full-sentences}
    doc-sentences: {pretrain.packing: doc-sentences}

batch-size:
  title: Batch size with its learning rate (RoBERTa)
  set: {pretrain.method: roberta}
  paper: {pretrain.batch_size: 2048, pretrain.steps: 125K, pretrain.learning_rate: 5e-4}
  variants:
    small: {batch: 0.125}
    medium: {}
    large: {batch: 4}

adam:
  title: Adam's β2 and ε (RoBERTa)
  set: {pretrain.method: roberta}
  paper: {pretrain.batch_size: 8192, pretrain.steps: 31K}
  variants:
    beta-0.999-eps-1e-6: {pretrain.adam_beta2: 0.999, pretrain.adam_epsilon: 1e-6}
    beta-0.98-eps-1e-6: {pretrain.adam_beta2: 0.98, pretrain.adam_epsilon: 1e-6}
    beta-0.98-eps-1e-8: {pretrain.adam_beta2: 0.98, pretrain.adam_epsilon: 1e-8}

bpe:
  title: Character-level against byte-level BPE (RoBERTa)
  set: {pretrain.method: roberta, pretrain.init_from: null, tokenizer.add_words: []}
  variants:
    character: {tokenizer.level: character}
    byte: {tokenizer.level: byte}

data-and-steps:
  title: More text, and longer training (RoBERTa)
  passes: 10
  set: {pretrain.method: roberta}
  paper: {pretrain.size: large, pretrain.batch_size: 8192, pretrain.steps: 100K}
  variants:
    tenth-of-the-text: {data: 0.1}
    all-the-text: {}
    3-times-longer: {budget: 3}
    5-times-longer: {budget: 5}

span-masking:
  title: What is masked (SpanBERT)
  set: {pretrain.method: spanbert, pretrain.next_sentence: true, pretrain.span_boundary: false}
  paper: {pretrain.size: large, pretrain.steps: 1.2M}
  variants:
    subword: {pretrain.masking: subword}
    whole-word: {pretrain.masking: whole-word}
    entity: {pretrain.masking: entity}
    noun-phrase: {pretrain.masking: noun-phrase}
    geometric-span: {pretrain.masking: span}

span-objectives:
  title: Next-sentence prediction and the span boundary objective (SpanBERT)
  set: {pretrain.method: spanbert}
  paper: {pretrain.size: large, pretrain.steps: 1.2M}
  variants:
    pairs-nsp: {pretrain.next_sentence: true, pretrain.span_boundary: false}
    single-sequence: {pretrain.span_boundary: false}
    single-sequence-sbo: {pretrain.span_boundary: true}

mpnet:
  title: Position compensation, permutation and output dependency (MPNet)
  set: {pretrain.method: mpnet}
  variants:
    mpnet: {}
    no-compensation: {pretrain.position_compensation: false}
    no-permutation: {pretrain.permutation: false}
    no-permutation-or-dependency: {pretrain.output_dependency: false}

mass-k:
  title: The length of the fragment (MASS)
  set: {pretrain.method: mass}
  variants:
    half: {pretrain.mask_share: 0.5}
    one-token: {pretrain.fragment_tokens: 1}
    quarter: {pretrain.mask_share: 0.25}
    three-quarters: {pretrain.mask_share: 0.75}
    whole-sentence: {pretrain.mask_share: 1}

mass-variants:
  title: Scattered tokens, and feeding the decoder (MASS)
  set: {pretrain.method: mass}
  variants:
    mass: {}
    discrete: {pretrain.discrete: true}
    feed: {pretrain.feed: true}

bart-noise:
  title: The kinds of noise (BART)
  set: {pretrain.method: bart}
  variants:
    masking: {pretrain.noise: {masking: 0.3}}
    deletion: {pretrain.noise: {deletion: 0.3}}
    infilling: {pretrain.noise: {infilling: 0.3}}
    rotation: {pretrain.noise: {rotation: 1}}
    permutation: {pretrain.noise: {permutation: 1}}
    infilling-and-permutation: {pretrain.noise: {infilling: 0.3, permutation: 1}}

methods:
  title: The six methods, with their papers' defaults
  variants:
    bert: {pretrain.method: bert}
    roberta: {pretrain.method: roberta}
    spanbert: {pretrain.method: spanbert}
    mpnet: {pretrain.method: mpnet}
    # On single sentences it would never train the positions that the others are scored at.
    mass: {pretrain.method: mass, pretrain.packing: doc-sentences}
    bart: {pretrain.method: bart}

modernbert:
  title: From RoBERTa to ModernBERT, one change at a time
  set: {pretrain.init_from: null, tokenizer.add_words: []}
  variants:
    roberta: {pretrain.method: roberta}
    architecture: &architecture
      pretrain.method: modernbert
      pretrain.dropout: 0.1
      pretrain.mask_share: 0.15
      pretrain.packing: full-sentences
      pretrain.decay_share: 1
      pretrain.optimizer: adamw
    no-dropout: &no-dropout {<<: *architecture, pretrain.dropout: 0}
    more-masks: &more-masks {<<: *no-dropout, pretrain.mask_share: 0.3}
    document-edges: &document-edges {<<: *more-masks, pretrain.packing: doc-sentences}
    level-rate: &level-rate {<<: *document-edges, pretrain.decay_share: 0.1}
    muon: {<<: *level-rate, pretrain.optimizer: muon}
